package containerd

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"
)

// Try has a containerd binary decode a config. The file is in memory, because it may hold a
// password and a dry run writes nothing; it is no pipe, because containerd 2 reads it twice.
func Try(ctx context.Context, program string, content []byte) error {
	descriptor, err := unix.MemfdCreate("config.toml", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(descriptor), "config.toml")
	defer file.Close()
	if _, err := file.Write(content); err != nil {
		return err
	}
	var complaint bytes.Buffer
	dump := exec.CommandContext(ctx, program, "--config", "/proc/self/fd/3", "config", "dump")
	dump.ExtraFiles, dump.Stderr = []*os.File{file}, &complaint
	if err := dump.Run(); err != nil {
		lines := strings.Split(strings.TrimSpace(complaint.String()), "\n")
		return errors.New(strings.TrimSpace(lines[len(lines)-1] + " (" + err.Error() + ")"))
	}
	return nil
}
