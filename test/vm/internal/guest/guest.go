//go:build linux

// Package guest is the test's hands inside a VM: a net/rpc service that runs from before systemd.
package guest

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Port is where the Probe listens.
const Port = "7000"

// None stands for no argument or no result.
type None = bool

// Probe has the calls.
type Probe struct {
	mu sync.Mutex
	// held is the fanotify group that keeps a program from starting.
	held   int
	events []string
}

// Outcome is how a script ended.
type Outcome struct {
	Output   string
	ExitCode int
}

// Shell runs a script, which stops at its first failure. Its exit code is no error.
func (*Probe) Shell(script string, outcome *Outcome) error {
	cmd := exec.Command("sh", "-ec", script)
	output, err := cmd.CombinedOutput()
	*outcome = Outcome{string(output), cmd.ProcessState.ExitCode()}
	if outcome.ExitCode > 0 {
		return nil
	}
	return err
}

// File is a regular file. The zero value is one that is absent.
type File struct {
	Exists  bool
	Mode    fs.FileMode
	Content string
}

// Files maps paths to files.
type Files map[string]File

// Read returns the regular files at or below the paths, and those that links there lead to.
func (*Probe) Read(paths []string, files *Files) error {
	*files = Files{}
	for _, root := range paths {
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				err = files.add(path)
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (f Files) add(path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	content, err := os.ReadFile(path)
	if err == nil {
		f[path] = File{Exists: true, Mode: info.Mode(), Content: string(content)}
	}
	return err
}

// SetClock sets the time of day.
func (*Probe) SetClock(now time.Time, _ *None) error {
	return unix.Settimeofday(new(unix.NsecToTimeval(now.UnixNano())))
}

// Hold makes every start of a program wait for Release.
func (p *Probe) Hold(program string, _ *None) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held, err = unix.FanotifyInit(unix.FAN_CLASS_CONTENT|unix.FAN_CLOEXEC, unix.O_RDONLY); err != nil {
		return err
	}
	return unix.FanotifyMark(p.held, unix.FAN_MARK_ADD, unix.FAN_OPEN_EXEC_PERM, unix.AT_FDCWD, program)
}

// Held reports whether a start is waiting.
func (p *Probe) Held(_ None, waiting *bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	queued, err := unix.IoctlGetInt(p.held, unix.TIOCINQ)
	*waiting = queued > 0
	return err
}

// Release ends Hold.
func (p *Probe) Release(None, *None) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return unix.Close(p.held)
}
