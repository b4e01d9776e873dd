//go:build linux

package agent_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"azure-node-agent/agent/resource"
)

func TestASecretIsPrivateWhileEmptyAndSyncedBeforeItHasItsName(t *testing.T) {
	m := newMachine(t.TempDir())
	m.put(t, "/etc/secret", "old", 0o644)
	var calls []string
	m.before = func(operation, target string) error {
		if path := strings.TrimPrefix(target, m.root); strings.HasPrefix(path, "/etc") {
			if info, err := os.Stat(target); err == nil && !info.IsDir() {
				path += fmt.Sprintf(" %04o %d", info.Mode(), info.Size())
			}
			calls = append(calls, operation+" "+filepath.Base(path))
		}
		return nil
	}
	m.mustRun(t, wants("a", nil, resource.File{Path: "/etc/secret", Content: []byte("secret"), Mode: 0o600}))
	equal(t, "each call, with the mode and size that it found", calls, []string{
		"create .secret.agent-tmp", "write .secret.agent-tmp 0600 0", "sync .secret.agent-tmp 0600 6",
		"rename secret 0644 3", "sync etc",
	})
}
