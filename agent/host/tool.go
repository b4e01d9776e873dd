package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// RunTool runs one of the system's own tools. Its error is one line, with what the tool printed.
func RunTool(ctx context.Context, name string, args ...string) error {
	command := exec.CommandContext(ctx, cmp.Or(findProgram(name), name), args...)
	command.WaitDelay = time.Second
	output, err := command.CombinedOutput()
	// A child that stays behind holds the output open, and so may a machine that stalls.
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	if said := strings.Join(strings.Fields(string(output)), " "); said != "" {
		return fmt.Errorf("%s: %s (%w)", name, said, err)
	}
	return fmt.Errorf("%s: %w", name, err)
}
