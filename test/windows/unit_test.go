//go:build linux

package windows

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

func TestUnitTests(t *testing.T) {
	t.Parallel()
	wine, built := lab.NewWindows(t), t.TempDir()
	goForWindows(t, "test", "-c", "-vet=off", "-ldflags=-s -w", "-o", built,
		"azure-node-agent/agent/host/...", "azure-node-agent/steps/internal/command")
	for _, name := range []string{"host", "acl", "scm", "command"} {
		t.Run(name, func(t *testing.T) {
			program, err := os.ReadFile(filepath.Join(built, name+".test.exe"))
			if err != nil {
				t.Fatal(err)
			}
			wine.WriteFile(t, `C:\tests\`+name+".exe", string(program))
			output := wine.Run(t, `C:\tests\`+name+".exe", "-test.v")
			if strings.Contains(output, "--- SKIP") || !strings.Contains(output, "--- PASS") {
				t.Errorf("not all of it ran:\n%s", output)
			}
		})
	}
}
