//go:build linux

package lab

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

//go:embed scripts/janitor.sh
var janitorScript string

// A workspace is a folder and a cgroup in each hierarchy.
type workspace struct {
	dir     string
	cgroups []string
}

// top is this process's workspace, which holds all others.
var top struct {
	sync.Mutex
	workspace
	janitor *exec.Cmd
	alive   io.Closer
}

// topWorkspace starts a janitor that outlives this process, so that a panic or a signal leaves nothing.
func topWorkspace() (workspace, error) {
	top.Lock()
	defer top.Unlock()
	if top.janitor != nil {
		return top.workspace, nil
	}
	cache, err := cacheDir()
	if err != nil {
		return workspace{}, err
	}
	dir, err := os.MkdirTemp(cache, "run-")
	if err != nil {
		return workspace{}, err
	}
	parents, err := parentCgroups()
	if err != nil {
		return workspace{}, err
	}
	w := workspace{dir: dir}
	for _, parent := range parents {
		w.cgroups = append(w.cgroups, filepath.Join(parent, "azure-node-agent-lab-"+filepath.Base(dir)))
	}
	janitor := w.janitor()
	alive, err := janitor.StdinPipe()
	if err != nil {
		return workspace{}, err
	}
	if err := janitor.Start(); err != nil {
		return workspace{}, err
	}
	top.workspace, top.janitor, top.alive = w, janitor, alive
	process.Cleanup(func() { must(&process, closeTopWorkspace(), "clean up") })
	if err := w.makeCgroups(); err != nil {
		return workspace{}, err
	}
	return w, w.raiseCPUShare()
}

// raiseCPUShare gives the nodes the weight of four threads. By default all of them together would get no more of a
// busy machine than one thread of a compiler.
func (w workspace) raiseCPUShare() error {
	for _, dir := range w.cgroups {
		for name, value := range map[string]string{"cpu.shares": "4096", "cpu.weight": "400"} {
			if path := filepath.Join(dir, name); exists(path) {
				return os.WriteFile(path, []byte(value), 0o644)
			}
		}
	}
	return nil
}

func closeTopWorkspace() error {
	top.Lock()
	defer top.Unlock()
	defer func() { top.janitor = nil }()
	return errors.Join(top.alive.Close(), top.janitor.Wait())
}

// newDir makes a folder that lasts as long as the test.
func newDir(t TB, prefix string) string {
	t.Helper()
	w, err := topWorkspace()
	must(t, err, "make a workspace")
	dir, err := os.MkdirTemp(w.dir, prefix+"-")
	must(t, err, "make a folder")
	t.Cleanup(func() { must(t, os.RemoveAll(dir), "remove a folder") })
	return dir
}

// newWorkspace makes a workspace inside the process's own.
func newWorkspace(name string) (workspace, error) {
	parent, err := topWorkspace()
	if err != nil {
		return workspace{}, err
	}
	dir, err := os.MkdirTemp(parent.dir, name+"-")
	if err != nil {
		return workspace{}, err
	}
	w := workspace{dir: dir}
	for _, cgroup := range parent.cgroups {
		w.cgroups = append(w.cgroups, filepath.Join(cgroup, filepath.Base(dir)))
	}
	return w, w.makeCgroups()
}

func (w workspace) janitor() *exec.Cmd {
	cmd := exec.Command("sh", append([]string{"-c", janitorScript, "lab-janitor", w.dir}, w.cgroups...)...)
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func (w workspace) remove() error {
	_, err := output(w.janitor())
	return err
}

func (w workspace) makeCgroups() error {
	for _, dir := range w.cgroups {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		// A version 1 cpuset starts with no processors, and version 2 hands no controller down by itself.
		for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, err := os.ReadFile(filepath.Join(dir, "..", name)); err == nil && !unifiedCgroups() {
				if err := os.WriteFile(filepath.Join(dir, name), value, 0o644); err != nil {
					return err
				}
			}
		}
		if unifiedCgroups() {
			if err := enableControllers(filepath.Dir(dir)); err != nil {
				return err
			}
		}
	}
	return nil
}

func enableControllers(cgroup string) error {
	available, err := os.ReadFile(filepath.Join(cgroup, "cgroup.controllers"))
	if err != nil {
		return err
	}
	enable := append([]byte("+"), bytes.Join(bytes.Fields(available), []byte(" +"))...)
	return os.WriteFile(filepath.Join(cgroup, "cgroup.subtree_control"), enable, 0o644)
}

const cgroupRoot = "/sys/fs/cgroup"

func unifiedCgroups() bool { return exists(cgroupRoot + "/cgroup.controllers") }

// parentCgroups lists this process's cgroup in each hierarchy. Under version 2 it is the root,
// since no other cgroup may both hold processes and hand controllers down.
func parentCgroups() ([]string, error) {
	if unifiedCgroups() {
		return []string{cgroupRoot}, nil
	}
	data, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var dirs []string
	for line := range strings.Lines(string(data)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			return nil, fmt.Errorf("unexpected line in /proc/self/cgroup: %q", line)
		}
		hierarchy := strings.TrimPrefix(fields[1], "name=")
		if hierarchy == "" {
			hierarchy = "unified"
		}
		if dir := filepath.Join(cgroupRoot, hierarchy, fields[2]); exists(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs, nil
}
