package lab

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

func TestEachContainerdRunsHere(t *testing.T) {
	t.Parallel()
	for version, want := range map[string]string{"1.6": ` v?1\.6\.`, "1.7": ` v?1\.7\.`, "2.1": ` v?2\.`} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			said, err := output(exec.Command(filepath.Join(ContainerdDir(t, version), "containerd"), "--version"))
			if err != nil || !regexp.MustCompile(want).MatchString(said) {
				t.Errorf("containerd says %q (%v)", said, err)
			}
		})
	}
}
