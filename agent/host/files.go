package host

import "io/fs"

// Attributes says who may use a file.
type Attributes struct {
	Mode fs.FileMode `json:"mode"`
	UID  int         `json:"uid,omitempty"`
	GID  int         `json:"gid,omitempty"`
}

// Private reports whether ordinary users are kept from reading the file.
func (a Attributes) Private() bool { return a.Mode&0o004 == 0 }

// Info describes what is at a path.
type Info struct {
	Attributes
	IsDir bool
	// Special is set for a pipe, a socket or a device, which may block whoever reads it.
	Special bool
	// Link is the target, if the path is a symbolic link. The other fields describe that target,
	// and are zero if it is missing.
	Link string
}

// FileReader reads files by the paths that the node sees.
type FileReader interface {
	ReadFile(path string) ([]byte, error)
	Stat(path string) (Info, error)
	// ReadDir returns names, sorted.
	ReadDir(path string) ([]string, error)
	// Locate returns the path as this process must spell it, for libraries that open it themselves.
	Locate(path string) string
}

// Files changes files. Each change is atomic, and on disk when the call returns.
type Files interface {
	FileReader
	// WriteFile replaces whatever is at path, a link included. The parent must exist.
	WriteFile(path string, content []byte, attributes Attributes) error
	// WriteVolatile is WriteFile without the wait for the disk, for what a power cut may take.
	WriteVolatile(path string, content []byte, attributes Attributes) error
	Symlink(path, target string) error
	// Copy replaces to with a file or link like from, in mode, owner and extended attributes too. Its time
	// is new, because programs go by that to notice a change.
	Copy(from, to string) error
	// Readlink returns the target of a link, and "" for anything else.
	Readlink(path string) string
	// Mkdir creates one directory, or gives an existing one the attributes.
	Mkdir(path string, attributes Attributes) error
	// Remove deletes a file, a link or an empty directory. A missing one is no error.
	Remove(path string) error
	// Stored returns what Stat reports of a file written with the attributes.
	Stored(attributes Attributes) Attributes
}
