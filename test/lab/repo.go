package lab

import (
	"os/exec"
	"path/filepath"
	"strings"
)

// RepoPath returns the full path of a file in the checkout.
func RepoPath(t TB, name string) string {
	t.Helper()
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	must(t, err, "find the checkout")
	return filepath.Join(filepath.Dir(strings.TrimSpace(string(goMod))), name)
}
