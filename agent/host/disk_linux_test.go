package host

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"azure-node-agent/test/must"
)

func TestAFailedWriteNamesItsTarget(t *testing.T) {
	root := t.TempDir()
	must.Succeed(t, os.MkdirAll(filepath.Join(root, "folder", "full"), 0o700))
	must.Succeed(t, os.MkdirAll(filepath.Join(root, ".blocked.agent-tmp", "full"), 0o700))
	for _, c := range []struct {
		path, failAt, named string
		cause               syscall.Errno
	}{
		{"/file", "create", "/file", syscall.ENOSPC},
		{"/file", "write", "/file", syscall.ENOSPC},
		{"/file", "sync", "/file", syscall.ENOSPC},
		{"/file", "rename", "/file", syscall.ENOSPC},
		{"/missing/file", "", "/missing/file", syscall.ENOENT},
		{"/folder", "", "/folder", syscall.EEXIST},
		{"/blocked", "", "/.blocked.agent-tmp", syscall.EEXIST},
	} {
		disk := Disk{Layout: LayoutOf(Linux), Root: root, Before: func(operation, _ string) error {
			if operation == c.failAt {
				return c.cause
			}
			return nil
		}}
		err := disk.WriteFile(c.path, nil, Attributes{Mode: 0o600})
		if !errors.Is(err, c.cause) || !strings.Contains(err.Error(), " "+root+c.named+": ") ||
			strings.Count(err.Error(), root) != 1 {
			t.Errorf("writing %s, with a fault at %q, gives %v; want %s and %v", c.path, c.failAt, err, c.named, c.cause)
		}
	}
}
