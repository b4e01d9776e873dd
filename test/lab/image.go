//go:build linux

package lab

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

const (
	imagePackages = "systemd,systemd-sysv,dbus,udev,containerd,runc,containernetworking-plugins,iptables,iproute2," +
		"kmod,cloud-init,procps,busybox-static,etcd-server,etcd-client,ca-certificates,conntrack,ethtool,time"
	// imageCleanup leaves containerd as the only service that starts by itself.
	imageCleanup = `cd "$1/etc/systemd/system" && rm -rf etcd2.service multi-user.target.wants/etcd.service ` +
		`timers.target.wants sysinit.target.wants getty.target.wants && ln -s /dev/null console-getty.service`
)

// image returns the folder that holds a node's system, and builds it the first time. Do not write to it.
func (s Suite) image(t TB) string {
	t.Helper()
	RequireRoot(t)
	recipe := sha256.Sum256([]byte(string(s) + imagePackages + imageCleanup))
	path, err := cached(fmt.Sprintf("image-%x", recipe[:4]), func(dir string) error {
		InstallTool(t, "mmdebstrap", "mmdebstrap", "debian-archive-keyring")
		t.Logf("building the node image of Debian %s, which takes a minute or two and is then cached", s)
		// A mount namespace keeps an interrupted build from leaving /dev and /proc mounted in the cache.
		args := []string{"--mount", "mmdebstrap", "--mode=root", "--format=directory", "--variant=apt",
			"--include=" + imagePackages, "--customize-hook=" + imageCleanup, string(s), dir, s.sources()}
		_, err := output(exec.Command("unshare", args...))
		return err
	})
	must(t, err, "build the node image")
	return path
}

// sources is mmdebstrap's last argument: this machine's own list if that names the suite, else its mirror.
func (s Suite) sources() string {
	for _, path := range hostSourceLists {
		if list, _ := os.ReadFile(path); bytes.Contains(list, []byte(" "+s)) {
			return path
		}
	}
	return fmt.Sprintf("deb %s %s main", hostMirror(), s)
}

// InstallTool installs Debian packages on this machine, unless program is on PATH already.
func InstallTool(t TB, program string, packages ...string) {
	t.Helper()
	if _, err := exec.LookPath(program); err == nil {
		return
	}
	RequireRoot(t)
	if _, err := exec.LookPath("apt-get"); err != nil {
		Unavailable(t, "needs %s, and there is no apt-get to install it", program)
	}
	dir, err := cacheDir()
	must(t, err, "find the cache")
	must(t, os.MkdirAll(dir, 0o755), "make the cache")
	lock := flock.New(filepath.Join(dir, "apt.lock"))
	must(t, lock.Lock(), "wait for another installation")
	defer func() { must(t, lock.Unlock(), "unlock") }()

	t.Logf("installing %s", strings.Join(packages, ", "))
	// One unreachable source fails the update, yet the packages may well come from another.
	updated, _ := exec.Command("apt-get", "update", "-qq").CombinedOutput()
	install := exec.Command("apt-get", append([]string{"install", "-qq", "--no-install-recommends",
		"-o", "DPkg::Lock::Timeout=300"}, packages...)...)
	install.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	if _, err := output(install); err != nil {
		Unavailable(t, "needs %s: %v%s", program, err, updated)
	}
}
