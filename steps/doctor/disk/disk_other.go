//go:build !linux && !windows

package disk

import "errors"

// Measure works only on Linux and Windows.
func Measure(string) (Usage, error) { return Usage{}, errors.ErrUnsupported }
