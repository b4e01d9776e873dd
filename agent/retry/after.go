package retry

import (
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

// longestAsked keeps an absurd header from overflowing a time.Duration.
const longestAsked = 24 * time.Hour

type laterError struct {
	error
	wait time.Duration
}

func (e *laterError) Unwrap() error { return e.error }

// After makes Do pause for at least wait before the next attempt. It returns nil for nil.
func After(wait time.Duration, err error) error {
	if err == nil || wait <= 0 {
		return err
	}
	return &laterError{err, wait}
}

// scatter lengthens the pause that a server asked for at random: it has asked a whole fleet for the same.
func scatter(wait time.Duration) time.Duration { return wait + rand.N(max(wait/2, time.Second)) }

// Asked is the pause that a Retry-After header asks for, in seconds or as a date. It is zero when the header
// is absent or malformed.
func Asked(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, longestAsked)
	}
	if date, err := http.ParseTime(value); err == nil {
		return min(max(time.Until(date), 0), longestAsked)
	}
	return 0
}
