package lab

import (
	"flag"
	"os"
	"os/exec"
	"testing"
)

// TB is the part of testing.TB that the lab uses. Programs get one from Main or Scope.
type TB interface {
	Helper()
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
	Cleanup(func())
	Failed() bool
}

// Unavailable skips the test with a reason. With CI=true it fails instead.
func Unavailable(t TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf(format+" (CI=true forbids skipping)", args...)
	}
	t.Skipf(format, args...)
}

// RequireRoot skips the test under -short, and calls Unavailable without root.
func RequireRoot(t TB) {
	t.Helper()
	skipIfShort(t, "root")
	if os.Geteuid() != 0 {
		Unavailable(t, "needs root, to make namespaces and mounts")
	}
}

// RequireTool returns the path of a program on PATH, or calls Unavailable.
func RequireTool(t TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Unavailable(t, "needs %s on PATH", name)
	}
	return path
}

func skipIfShort(t TB, need string) {
	t.Helper()
	if testing.Testing() && flag.Parsed() && testing.Short() {
		t.Skipf("needs %s; run without -short", need)
	}
}

// must stops the test if err is set.
func must(t TB, err error, doing string) {
	t.Helper()
	if err != nil {
		t.Fatalf("lab: %s: %v", doing, err)
	}
}
