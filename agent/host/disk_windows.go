package host

import (
	"errors"
	"io/fs"
	"os"
)

func createFile(string, Attributes, bool) (*os.File, error) { return nil, errors.ErrUnsupported }

func makeDir(string, Attributes, bool) error { return errors.ErrUnsupported }

func attributesOf(string, fs.FileInfo) (Attributes, error) {
	return Attributes{}, errors.ErrUnsupported
}

func stored(attributes Attributes) Attributes { return attributes }

func rename(string, string) error { return errors.ErrUnsupported }

func syncDir(string) error { return errors.ErrUnsupported }
