// Package scalar reads a value by its spelling, so that quoting it makes no difference.
// Its errors never quote the value: it may be a secret on the wrong line.
package scalar

import (
	"errors"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
)

func Bool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("must be true or false")
}

func Int(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if digits := strings.TrimLeft(text, "+-"); err == nil && len(digits) > 1 && digits[0] == '0' {
		return 0, errors.New("must have no leading zero, which YAML readers disagree about")
	}
	if err == nil {
		return n, nil
	}
	// Some tools write every number as a float.
	if f, err := Float(text); err == nil && f == math.Trunc(f) && math.Abs(f) < 1<<53 {
		return int64(f), nil
	}
	return 0, errors.New("must be a whole number")
}

// IntFor is Int for a field of type t.
func IntFor(t reflect.Type, text string) (int64, error) {
	n, err := Int(text)
	if v := reflect.Zero(t); v.CanInt() && v.OverflowInt(n) || v.CanUint() && (n < 0 || v.OverflowUint(uint64(n))) {
		return 0, errors.New("is out of range for a field of type " + t.Kind().String())
	}
	return n, err
}

func Float(text string) (float64, error) {
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsInf(f, 0) || math.IsNaN(f) {
		return 0, errors.New("must be a number")
	}
	return f, nil
}

func Duration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, errors.New("must be a duration with a unit, such as 90s or 5m")
	}
	if d < 0 {
		return 0, errors.New("must not be negative")
	}
	return d, nil
}
