// Package plaintext turns files as people save them into UTF-8.
package plaintext

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the most bytes that an input may hold, as saved and once it is expanded.
const MaxSize = 4 << 20

var (
	ErrTooLarge = errors.New("larger than the limit of 4 MiB")
	GzipMagic   = []byte{0x1f, 0x8b}
)

// Decode returns a saved text file as plain UTF-8. It may be gzipped, and UTF-8 or UTF-16 with a
// byte order mark. Line endings are kept.
func Decode(data []byte) ([]byte, error) {
	text, err := Expand(data)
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

// Expand is Decode for input that may have binary parts.
func Expand(data []byte) ([]byte, error) {
	if len(data) > MaxSize {
		return nil, ErrTooLarge
	}
	if bytes.HasPrefix(data, GzipMagic) {
		unzipped, err := gzip.NewReader(bytes.NewReader(data))
		if err == nil {
			data, err = ReadBounded(unzipped)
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

func ReadBounded(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if len(data) > MaxSize {
		return nil, ErrTooLarge
	}
	return data, err
}
