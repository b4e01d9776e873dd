package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Exposed says that someone other than an administrator decides what is at a path.
type Exposed struct {
	Path string
	// Through is the path itself, or the folder or link on the way to it, that Writer can change.
	Through, Writer string
	// Missing is set if nothing is there yet, in a folder such as /tmp.
	Missing error
}

// Everyone is the Writer of a file or folder that any user can write.
const Everyone = "every user"

func (e *Exposed) Error() string {
	if e.Through == e.Path {
		return fmt.Sprintf("%s can write %s", e.Writer, e.Path)
	}
	return fmt.Sprintf("%s can change %s through %s", e.Writer, e.Path, e.Through)
}

func (e *Exposed) Unwrap() error { return e.Missing }

// access is what others may do with one file, folder or link.
type access struct {
	// writer can change it, and replacer can also replace what others keep in it. Both may be empty.
	writer, replacer string
	// closed says that others cannot reach anything in the folder.
	closed bool
}

// CheckWriters returns an *Exposed if another user can change a file or folder of this machine's, or the
// way to it. Any other error says that it cannot be read. Without an error nobody else can change it
// afterwards either, so it is safe to read next.
//
// forDaemon judges for the account of the daemon, which on Windows is not the administrator's who calls.
func CheckWriters(path string, forDaemon bool) error {
	if !hasPrivileges() {
		return nil
	}
	w := walker{path: path, forDaemon: forDaemon, linksLeft: 40}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	end, err := w.visit(absolute)
	if err == nil && end.writer != "" {
		return &Exposed{Path: path, Through: end.name, Writer: end.writer}
	}
	return err
}

type walker struct {
	path      string
	forDaemon bool
	linksLeft int
}

// place has a name with no link in it.
type place struct {
	name string
	access
}

// visit checks the way to name from the top down, and returns where it leads.
func (w *walker) visit(name string) (here place, err error) {
	var parent place
	if here.name = name; filepath.Dir(name) != name {
		if parent, err = w.visit(filepath.Dir(name)); err != nil {
			return here, err
		}
		if parent.replacer != "" {
			return here, &Exposed{Path: w.path, Through: parent.name, Writer: parent.replacer}
		}
		here.name = filepath.Join(parent.name, filepath.Base(name))
	}
	info, err := os.Lstat(here.name)
	switch {
	case errors.Is(err, fs.ErrNotExist) && parent.writer != "":
		return here, &Exposed{Path: w.path, Through: parent.name, Writer: parent.writer, Missing: errors.Unwrap(err)}
	case err != nil:
		return here, err
	case parent.closed && !hasOtherNames(info):
		here.closed = true
	default:
		if here.access, err = accessTo(here.name, info, w.forDaemon); err != nil {
			return here, err
		}
	}
	target, _ := os.Readlink(here.name)
	if target == "" {
		return here, nil
	}
	switch w.linksLeft--; {
	case w.linksLeft < 0:
		return here, fmt.Errorf("%s leads through too many links", w.path)
	case here.writer != "":
		return here, &Exposed{Path: w.path, Through: here.name, Writer: here.writer}
	case !filepath.IsAbs(target):
		target = filepath.Join(parent.name, target)
	}
	return w.visit(filepath.Clean(target))
}
