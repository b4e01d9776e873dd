// Package plaintext turns files as people save them into UTF-8.
package plaintext

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the most bytes that an input may hold, as saved and once it is expanded.
const MaxSize = 4 << 20

// ErrTooLarge is the error for an input over MaxSize.
var ErrTooLarge = errors.New("larger than the limit of 4 MiB")

const gzipMagic = "\x1f\x8b"

// Decode returns a saved text file as plain UTF-8. It may be gzipped, and UTF-8 or UTF-16 with a
// byte order mark. Line endings are kept.
func Decode(data []byte) ([]byte, error) {
	text, err := Unpack(data)
	if err != nil {
		return nil, err
	}
	if utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 {
		return text, nil
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			break
		}
	}
	return nil, fmt.Errorf("line %d is not text; save the file as UTF-8, or as UTF-16 with a byte order mark", number)
}

// Unpack is Decode for input that may have binary parts.
func Unpack(data []byte) ([]byte, error) {
	if len(data) > MaxSize {
		return nil, ErrTooLarge
	}
	if bytes.HasPrefix(data, []byte(gzipMagic)) {
		unzipped, err := gzip.NewReader(bytes.NewReader(data))
		if err == nil {
			data, err = ReadAll(unzipped)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot decompress gzip data: %w", err)
		}
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err == nil && len(text) > MaxSize {
		err = ErrTooLarge
	}
	return text, err
}

// ReadAll is io.ReadAll, up to MaxSize.
func ReadAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if len(data) > MaxSize {
		return nil, ErrTooLarge
	}
	return data, err
}

// ReadFile is os.ReadFile, up to MaxSize.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadAll(f)
}

// WithoutPath drops the operation and path from an error whose caller names the file itself.
func WithoutPath(err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// DecodeBase64 takes base64 that is wrapped anywhere, with or without padding.
func DecodeBase64(text []byte) ([]byte, error) {
	joined := bytes.TrimRight(bytes.Join(bytes.Fields(text), nil), "=")
	return base64.RawStdEncoding.AppendDecode(nil, joined)
}
