//go:build linux

package lab

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"azure-node-agent/test/standin"
)

//go:embed scripts/wine.sh
var wineScript string

const (
	// Go needs Wine 10, which Debian 12 lacks.
	wineSuite    = string(Debian13)
	winePackages = "base-files,libc6,libunwind8,libz-mingw-w64"
	// wineHook unpacks Wine without the graphics, sound and video libraries that it depends on.
	wineHook = `cd "$1/tmp" && APT_CONFIG=$MMDEBSTRAP_APT_CONFIG ` +
		`apt-get download -o APT::Sandbox::User=root wine64 libwine && ` +
		`for deb in *.deb; do dpkg-deb -x "$deb" "$1"; done && rm *.deb`
	winePrefix = "/prefix"
	wineLoader = "/usr/lib/wine/wine64"
)

// Windows is a Wine with its own drive, registry and services. It has no network but loopback, unless it Joins one.
type Windows struct {
	ns     netns
	server *daemon
}

func wineCommand(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := command(ctx, argv...)
	cmd.Env = append(cmd.Env, "WINEPREFIX="+winePrefix, "WINESERVER=/usr/lib/wine/wineserver64", "WINEDEBUG=-all",
		"WINEDLLOVERRIDES=mscoree,mshtml=", "LC_ALL=C.UTF-8")
	return cmd
}

func wineScriptCommand(mode, tree string) *exec.Cmd {
	cmd := wineCommand(context.Background(), "sh", "-c", wineScript, "wine.sh", mode, tree)
	cmd.SysProcAttr.Cloneflags, cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWPID, syscall.CLONE_NEWNS
	return cmd
}

// wineTree returns the folder that holds Wine and a new prefix, and builds it the first time.
func wineTree(t TB, ns netns) string {
	t.Helper()
	recipe := sha256.Sum256([]byte(wineSuite + winePackages + wineHook + wineScript))
	path, err := cached(fmt.Sprintf("wine-%x", recipe[:4]), func(dir string) error {
		InstallTool(t, "mmdebstrap", "mmdebstrap", "debian-archive-keyring")
		t.Logf("setting up Wine, which takes a minute and is then cached")
		args := []string{"--mount", "mmdebstrap", "--mode=root", "--format=directory", "--variant=extract",
			"--include=" + winePackages, "--extract-hook=" + wineHook, wineSuite, dir, Debian13.sources()}
		if _, err := output(exec.Command("unshare", args...)); err != nil {
			return err
		}
		return ns.do(func() error { _, err := output(wineScriptCommand("prepare", dir)); return err })
	})
	must(t, err, "set up Wine")
	return path
}

// NewWindows starts a Wine that lasts as long as the test.
func NewWindows(t TB) *Windows {
	t.Helper()
	RequireRoot(t)
	if runtime.GOARCH != "amd64" {
		Unavailable(t, "needs amd64, for Wine")
	}
	InstallTool(t, "ip", "iproute2")
	ns, err := newNetns()
	if err != nil {
		Unavailable(t, "needs to make a network namespace: %v", err)
	}
	t.Cleanup(func() { must(t, ns.file.Close(), "close the network") })
	must(t, ns.ip("link set lo up"), "bring loopback up")

	w, serve := &Windows{ns: ns}, wineScriptCommand("serve", wineTree(t, ns))
	serve.Dir = newDir(t, "wine")
	w.server, err = ns.start(serve, filepath.Join(serve.Dir, "log"))
	must(t, err, "start Wine")
	t.Cleanup(w.server.kill)
	Eventually(t, "Wine's server", func() error {
		w.server.mustBeRunning(t)
		if sockets, _ := filepath.Glob(w.root() + "/tmp/*wine*/server-*/socket"); len(sockets) == 0 {
			return errors.New("it has no socket")
		}
		return nil
	})
	// The first program starts the services, which would hold its pipes open for good.
	must(t, ns.do(w.command(context.Background(), "cmd", "/c", "exit").Run), "boot Wine")
	return w
}

// Join puts it on a lab's network. The stand-in that it returns answers it at IMDSEndpoint, as the VM of that name.
func (w *Windows) Join(t TB, n *Network, name string) (ip string, imds *standin.IMDS) {
	t.Helper()
	ip, link := fmt.Sprint("192.0.2.", 9+n.nodes.Add(1)), fmt.Sprint("veth", n.links.Add(1))
	must(t, n.ns.ip(fmt.Sprintf("link add %s type veth peer name eth0 netns %s", link, w.ns.path()),
		"link set "+link+" master lab up"), "connect Wine")
	must(t, w.ns.ip("address add "+ip+"/24 dev eth0", "link set eth0 up"), "connect Wine")
	imds = standin.NewIMDS(standin.NewVM(name, ip))
	n.imds.Store(ip, imds)
	return ip, imds
}

func (w *Windows) root() string { return fmt.Sprintf("/proc/%d/root", w.server.cmd.Process.Pid) }

func (w *Windows) command(ctx context.Context, argv ...string) *exec.Cmd {
	pid := fmt.Sprint(w.server.cmd.Process.Pid)
	enter := []string{"nsenter", "--target", pid, "--mount", "--pid", "--root", "--wd=" + w.Path(`C:\`), wineLoader}
	return wineCommand(ctx, append(enter, argv...)...)
}

// Path returns where this process finds a path on drive C:. Case matters.
func (w *Windows) Path(path string) string {
	return w.root() + winePrefix + "/drive_c" + strings.ReplaceAll(strings.TrimPrefix(path, "C:"), `\`, "/")
}

// WriteFile replaces a file on drive C:, and makes its folders.
func (w *Windows) WriteFile(t TB, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(w.Path(path)), 0o755), "make a folder")
	must(t, os.WriteFile(w.Path(path), []byte(content), 0o755), "write "+path)
}

// Exec runs a Windows program until it ends. An exit code is not an error.
func (w *Windows) Exec(t TB, argv ...string) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	result, err := w.ns.capture(w.command(ctx, argv...), "")
	must(t, errors.Join(err, ctx.Err()), fmt.Sprintf("run %q: %v", argv, result))
	return result
}

// Run is Exec for a program that must succeed. It returns the standard output.
func (w *Windows) Run(t TB, argv ...string) string {
	t.Helper()
	result := w.Exec(t, argv...)
	if result.ExitCode != 0 {
		t.Fatalf("%q: %v", argv, result)
	}
	return result.Stdout
}

// SetMachineID sets the firmware's product UUID, as 32 hex digits, for programs that start from now on.
func (w *Windows) SetMachineID(t TB, id string) {
	t.Helper()
	dir := w.root() + "/var/lib/dbus"
	must(t, os.MkdirAll(dir, 0o755), "make a folder")
	must(t, os.WriteFile(dir+"/machine-id", []byte(id+"\n"), 0o644), "set the machine ID")
}
