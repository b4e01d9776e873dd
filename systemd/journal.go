package systemd

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// Enough to reach past the usage text that an old kubelet prints after its fatal line.
const logLines = "2000"

// Log implements host.ServiceReader. The journal has no reader but its C library, hence journalctl.
func (*Manager) Log(ctx context.Context, name string, since time.Time) ([]string, error) {
	args := []string{"--unit", unitName(name), "--output=cat", "--no-pager", "--quiet", "--lines", logLines}
	if !since.IsZero() {
		args = append(args, fmt.Sprintf("--since=@%d.%06d", since.Unix(), since.Nanosecond()/1000))
	}
	output, err := exec.CommandContext(ctx, "journalctl", args...).Output()
	if err != nil {
		return nil, fmt.Errorf("journalctl: %w", err)
	}
	return strings.FieldsFunc(string(output), func(r rune) bool { return r == '\n' }), nil
}
