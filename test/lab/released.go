package lab

import (
	"fmt"
	"os"
	"os/exec"
)

// releasedCommit is the last release, and the last agent that wrote state format 1.
const releasedCommit = "94789e2a2036c7b94db4825a1cdd85474d4d936b"

// ReleasedAgent is the last release's binary.
func ReleasedAgent(t TB) string {
	t.Helper()
	return buildReleased(t, "agent", `go build -o "$1" ./cmd/agent`)
}

// ReleasedDeb is its package.
func ReleasedDeb(t TB) string {
	t.Helper()
	return buildReleased(t, "deb", `mv "$(scripts/package.sh deb dist)" "$1"`)
}

// buildReleased takes the source from the repository's history, once for each machine. The script writes $1.
func buildReleased(t TB, name, script string) string {
	t.Helper()
	repository := RepoPath(t, ".")
	if exec.Command("git", "-C", repository, "cat-file", "-e", releasedCommit).Run() != nil {
		Unavailable(t, "needs a clone with commit %s", releasedCommit)
	}
	path, err := cached(name+"-"+releasedCommit, func(path string) error {
		source, err := os.MkdirTemp("", "released")
		if err != nil {
			return err
		}
		defer os.RemoveAll(source)
		build := exec.Command("sh", "-ec", `git -C "$2" archive "$3" | tar x; `+script, "-", path, repository, releasedCommit)
		build.Dir, build.Env = source, append(os.Environ(), "CGO_ENABLED=0")
		if said, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", script, err, said)
		}
		return nil
	})
	must(t, err, "build the last release")
	return path
}
