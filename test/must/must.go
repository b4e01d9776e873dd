// Package must ends a test whose set-up has failed.
package must

import "testing"

// Value returns the value of a call that cannot be expected to fail. It panics if the call did.
func Value[T any](value T, err error) T {
	Do(err)
	return value
}

// Do is Value for a call that returns only an error.
func Do(err error) {
	if err != nil {
		panic(err)
	}
}

// Succeed fails the test at once on an error.
func Succeed(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
