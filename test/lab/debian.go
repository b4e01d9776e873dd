package lab

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

//go:embed scripts/packages.sh
var packagesScript string

// Suite is a release of Debian.
type Suite string

// The systems that a node can run.
const (
	// Debian12 has systemd 252, containerd 1.6 and etcd 3.4.
	Debian12 Suite = "bookworm"
	// Debian13 has systemd 257, containerd 1.7 and etcd 3.5.
	Debian13 Suite = "trixie"
)

// containerdSuites says where each containerd comes from. Debian testing moves, so "2.1" is whichever 2.x it has.
var containerdSuites = map[string]Suite{"1.6": Debian12, "1.7": Debian13, "2.1": "testing"}

// ContainerdVersions lists what ContainerdDir and NodeOptions.Containerd take. "2.1" may be a later 2.x.
var ContainerdVersions = []string{"1.6", "1.7", "2.1"}

// ContainerdDir returns a folder with containerd, ctr and containerd-shim-runc-v2, which it fetches the first time.
// It needs no root, and skips the test under -short.
func ContainerdDir(t TB, version string) string {
	t.Helper()
	suite, known := containerdSuites[version]
	if !known {
		t.Fatalf("lab: no containerd %s; there are %q", version, ContainerdVersions)
	}
	return filepath.Join(suite.unpack(t, "containerd"), "usr/bin")
}

// unpack returns a folder with the files of these packages, without those that they depend on.
func (s Suite) unpack(t TB, packages ...string) string {
	t.Helper()
	what := fmt.Sprintf("%s of Debian %s", strings.Join(packages, " and "), s)
	skipIfShort(t, what)
	RequireTool(t, "apt-get")
	recipe := sha256.Sum256([]byte(what + packagesScript))
	path, err := cached(fmt.Sprintf("debian/%s-%x", s, recipe[:4]), func(dir string) error {
		args := []string{"-c", packagesScript, "lab-packages", dir, hostMirror(), string(s)}
		_, err := output(exec.Command("sh", append(args, packages...)...))
		return err
	})
	if err != nil {
		Unavailable(t, "needs %s: %v", what, err)
	}
	return path
}

var (
	hostSourceLists = []string{"/etc/apt/sources.list.d/debian.sources", "/etc/apt/sources.list"}
	mirrorPattern   = regexp.MustCompile(`(?m)^(?:URIs:|deb) +(\S+/debian)\b/?(?: |$)`)
)

// hostMirror returns this machine's Debian mirror, or else Debian's own.
func hostMirror() string {
	for _, path := range hostSourceLists {
		list, _ := os.ReadFile(path)
		if mirror := mirrorPattern.FindSubmatch(list); mirror != nil {
			return string(mirror[1])
		}
	}
	return "http://deb.debian.org/debian"
}
