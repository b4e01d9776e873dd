package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// releasedCommit is the last release, and the last agent that wrote state format 1.
const releasedCommit = "94789e2a2036c7b94db4825a1cdd85474d4d936b"

// ReleasedAgent builds the last release from the repository's history, once for each machine.
func ReleasedAgent(t TB) string {
	t.Helper()
	repository := RepoPath(t, ".")
	if exec.Command("git", "-C", repository, "cat-file", "-e", releasedCommit).Run() != nil {
		Unavailable(t, "needs a clone with commit %s", releasedCommit)
	}
	path, err := cached("agent-"+releasedCommit, func(path string) error {
		source, err := os.MkdirTemp("", "released")
		if err != nil {
			return err
		}
		defer os.RemoveAll(source)
		for _, words := range [][]string{
			{"git", "-C", repository, "archive", "-o", filepath.Join(source, "all.tar"), releasedCommit},
			{"tar", "xf", "all.tar"},
			{"go", "build", "-o", path, "./cmd/agent"},
		} {
			step := exec.Command(words[0], words[1:]...)
			step.Dir, step.Env = source, append(os.Environ(), "CGO_ENABLED=0")
			if said, err := step.CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w\n%s", step, err, said)
			}
		}
		return nil
	})
	must(t, err, "build the last release")
	return path
}
