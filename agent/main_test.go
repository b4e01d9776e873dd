//go:build linux

package agent_test

import (
	"os"
	"testing"

	"azure-node-agent/test/must"
)

// The crash loops make tens of thousands of synced writes, which cost nothing in memory.
func TestMain(m *testing.M) {
	if dir, err := os.MkdirTemp("/dev/shm", "agent-"); err == nil {
		defer os.RemoveAll(dir)
		must.Do(os.Setenv("TMPDIR", dir))
	}
	m.Run()
}
