package host

import (
	"errors"
	"io/fs"
)

// Blank returns a file system with nothing on it, which keeps what is written in memory. It stands
// for a node of another OS, about which this machine's files say nothing.
func Blank(layout Layout) Files { return NewOverlay(layout, nothing{}) }

// nothing is only ever below an overlay, which does the writing.
type nothing struct{}

func missing(operation, path string) error {
	return &fs.PathError{Op: operation, Path: path, Err: fs.ErrNotExist}
}

func (nothing) ReadFile(path string) ([]byte, error)  { return nil, missing("open", path) }
func (nothing) Stat(path string) (Info, error)        { return Info{}, missing("stat", path) }
func (nothing) ReadDir(path string) ([]string, error) { return nil, missing("open", path) }
func (nothing) Locate(path string) string             { return path }

func (nothing) Stored(attributes Attributes) Attributes { return attributes }

func (nothing) WriteFile(string, []byte, Attributes) error     { return errors.ErrUnsupported }
func (nothing) WriteVolatile(string, []byte, Attributes) error { return errors.ErrUnsupported }
func (nothing) Symlink(string, string) error                   { return errors.ErrUnsupported }
func (nothing) Mkdir(string, Attributes) error                 { return errors.ErrUnsupported }
func (nothing) Remove(string) error                            { return errors.ErrUnsupported }
