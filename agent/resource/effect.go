package resource

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Effect is how to see that a step's work has taken effect, by asking the program that reads it.
// A run, `status` and `doctor` all ask. It must work without the step having planned.
type Effect struct {
	// Name is short and fixed, since scripts go by it.
	Name string
	// Check returns nil if all is in effect, and otherwise the cause with its exit code and remedy.
	// It leaves nothing changed.
	Check func(ctx context.Context) error
	// Wait is how long a run repeats a check that fails. An error from retry.Stop ends that.
	Wait time.Duration
	// After names a step to let end first, so that the check takes no time from it.
	After string
	// Advisory is for what no config can put right. It is reported, and fails no run.
	Advisory bool
	// Costly checks are made by doctor, and by a run in which the step changed something.
	Costly bool
}

// ErrUnchecked matches the errors of Unchecked.
var ErrUnchecked = errors.New("cannot be checked")

// ErrNotApplicable is what a check returns on a node that it says nothing about. It is left out of reports.
var ErrNotApplicable = errors.New("the check does not apply")

// Unchecked is what a check returns if it can neither confirm nor deny, as when the server is away.
func Unchecked(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrUnchecked, fmt.Errorf(format, args...))
}
