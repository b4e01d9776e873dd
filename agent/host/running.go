package host

import (
	"context"
	"crypto/x509"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"azure-node-agent/agent/host/rootstore"
	"azure-node-agent/agent/plaintext"
)

// ErrUnavailable is how a folder that stands for a node answers what only the running node can tell.
var ErrUnavailable = errors.New("it needs the running node, not --root")

// folder is the services, the accounts and the firewall of a node that is only files.
type folder struct{}

func (folder) Status(context.Context, string) (ServiceStatus, error) {
	return ServiceStatus{}, ErrUnavailable
}

func (folder) Log(context.Context, string, time.Time) ([]string, error) { return nil, ErrUnavailable }

func (folder) Lookup(string) (Account, error) { return Account{}, ErrUnavailable }

func (folder) HasFirewall([]netip.AddrPort) (bool, error) { return false, ErrUnavailable }

// Live reports whether the files are those of the running machine. It is for commands. A step puts
// its own question to the view, and gets ErrUnavailable or an empty answer from a folder.
func (v View) Live() bool { return v.Services != nil && v.Services != ServiceReader(folder{}) }

// Find returns the first of the paths that exists. Without one it returns the first of all, with
// fs.ErrNotExist or, since a folder holds only part of an image, ErrUnavailable.
func (v View) Find(paths ...string) (string, error) {
	if i := slices.IndexFunc(paths, v.Exists); i >= 0 {
		return paths[i], nil
	}
	if !v.Live() {
		return paths[0], ErrUnavailable
	}
	return paths[0], fs.ErrNotExist
}

// FindProgram returns the path of a program that can be run on the node, or "".
func (v View) FindProgram(name string, moreDirs ...string) string {
	if !v.Live() {
		return ""
	}
	return findProgram(name, moreDirs...)
}

// findProgram also looks where a bare PATH, such as cron's or a VM extension's, does not.
func findProgram(name string, moreDirs ...string) string {
	usual := []string{"", "/usr/local/bin/", "/usr/sbin/", "/sbin/", "/usr/bin/", "/opt/bin/"}
	for _, dir := range append(usual, moreDirs...) {
		if path, err := exec.LookPath(dir + name); err == nil {
			return path
		}
	}
	return ""
}

// Binary returns the name by which this process can open and run one of the image's programs.
// It is false for a node of another OS.
func (v View) Binary(path string) (name string, runnable bool) {
	return v.Files.Locate(path), v.OS == Local().OS
}

// Dial connects from the node. A folder connects to nothing: its addresses mean another machine.
func (v View) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if !v.Live() {
		return nil, ErrUnavailable
	}
	return (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, network, address)
}

// RootsDiffer reports whether rootstore.Set would change anything. A folder's store is empty.
func (v View) RootsDiffer(wanted []*x509.Certificate) (bool, error) {
	if !v.Live() {
		return len(wanted) > 0, nil
	}
	return rootstore.Differs(wanted)
}

// BootID differs at each boot. It is empty where the host has none.
func (v View) BootID() string {
	if v.OS == Windows && v.Live() {
		return windowsBootID()
	}
	id, _ := v.Files.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// ReadReferenced reads a file that a config names, up to plaintext.MaxSize. It looks on the node
// first: under --root, a file beside the config is outside it.
func (v View) ReadReferenced(path string) ([]byte, error) {
	if v.Exists(path) {
		// A device or a huge file must not be read to its end.
		located := v.Files.Locate(path)
		if info, err := os.Stat(located); err != nil || info.Mode().IsRegular() && info.Size() <= plaintext.MaxSize {
			return v.Files.ReadFile(path)
		}
		path = located
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return plaintext.ReadAll(file)
}
