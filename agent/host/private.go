package host

import (
	"errors"
	"os"
	"path/filepath"
)

// WritePrivately writes a file of this machine's that is no part of the node. It leaves a whole
// file that only its owner may read, or what was there before.
func WritePrivately(path string, content []byte) error {
	if layout := Local(); layout.OS == Windows {
		dir, err := filepath.Abs(filepath.Dir(path))
		if err != nil {
			return err
		}
		// There a mode means nothing, and the file would inherit its folder's readers.
		return Disk{Layout: layout, Root: dir}.WriteFile(`C:\`+filepath.Base(path), content, Attributes{Mode: 0o600})
	}
	temporary, err := os.CreateTemp(filepath.Dir(path), ".bundle-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temporary.Name()) }()
	_, err = temporary.Write(content)
	if err := errors.Join(err, temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), path)
}
