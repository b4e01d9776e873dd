package containerd

import (
	"context"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"azure-node-agent/steps/internal/command"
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
	path := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), descriptor)
	_, err = command.Run(ctx, askTimeout, []string{program, "--config", path, "config", "dump"})
	return err
}
