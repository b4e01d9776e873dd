package host

import (
	"cmp"
	"context"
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
	if err == nil {
		return nil
	}
	if said := strings.Join(strings.Fields(string(output)), " "); said != "" {
		return fmt.Errorf("%s: %s (%w)", name, said, err)
	}
	return fmt.Errorf("%s: %w", name, err)
}
