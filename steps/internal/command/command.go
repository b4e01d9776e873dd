// Package command runs other people's programs: with a deadline, and with a failure that shows why.
package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"azure-node-agent/agent/secret"
)

const (
	keptBytes  = 64 << 10
	shownLines = 5
	shownBytes = 800
)

// ErrTimeout is the cause when a program ran out of time.
var ErrTimeout = errors.New("was killed")

// Run is RunIn, with this process's environment.
func Run(ctx context.Context, timeout time.Duration, argv []string) (string, error) {
	return RunIn(ctx, os.Environ(), timeout, argv)
}

// RunIn runs argv with these variables alone, and returns the end of its output.
// What the program starts outlives it only if it succeeds. A failure, the time-out, the end of the
// context and the death of this process each kill its whole group, so no second try overlaps the first.
func RunIn(ctx context.Context, environ []string, timeout time.Duration, argv []string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w after %s", ErrTimeout, timeout))
	defer cancel()
	var output tail
	program := exec.CommandContext(ctx, argv[0], argv[1:]...)
	program.Dir = string(os.PathSeparator)
	// A nil list would stand for all of this process's.
	program.Env = append([]string{}, environ...)
	program.Stdout, program.Stderr = &output, &output
	// A child that stays behind holds the output open.
	program.WaitDelay = 250 * time.Millisecond

	err := runAsGroup(program)
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case succeeded(err):
		return string(output), nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case exited:
		// Not wrapped: its status is not this process's exit code.
		err = errors.New("ended with " + exit.String())
	default:
		err = fmt.Errorf("cannot start: %w", err)
	}
	if said := output.lastLines(); said != "" {
		err = fmt.Errorf("%w: %s", err, said)
	}
	return string(output), err
}

func succeeded(err error) bool { return err == nil || errors.Is(err, exec.ErrWaitDelay) }

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	if *t = append(*t, data...); len(*t) > 2*keptBytes {
		*t = append((*t)[:0], (*t)[len(*t)-keptBytes:]...)
	}
	return len(data), nil
}

// lastLines hides secrets before it cuts, since half of one would go unnoticed.
func (t *tail) lastLines() string {
	var lines []string
	for line := range strings.Lines(secret.Redact(string(*t))) {
		if words := strings.FieldsFunc(line, func(r rune) bool { return r <= ' ' }); len(words) > 0 {
			lines = append(lines, strings.Join(words, " "))
		}
	}
	text := strings.Join(lines[max(0, len(lines)-shownLines):], " | ")
	return strings.ToValidUTF8(text[max(0, len(text)-shownBytes):], "")
}
