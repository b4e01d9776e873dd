//go:build !linux

package disk

import "errors"

// Measure works only on Linux.
func Measure(string) (Usage, error) { return Usage{}, errors.ErrUnsupported }
