package host

import (
	"strings"
	"unicode/utf16"
)

const (
	// Linux takes 128 KiB for a variable with its name, and all the arguments travel in one.
	linuxCommandLine = 128<<10 - 64
	// CreateProcess takes 32,767 characters with the final NUL.
	windowsCommandLine = 32766
)

// CommandLineSize returns how long the program's command line is, and how long it may be.
func (l Layout) CommandLineSize(program Program) (size, limit int) {
	if l.OS != Windows {
		return len(joinWords(program.Args)), linuxCommandLine
	}
	// At most: two quotes and a space for each word, and an escape for each quote and backslash.
	for _, word := range append([]string{program.Binary}, program.Args...) {
		size += len(utf16.Encode([]rune(word))) + 3 + strings.Count(word, `"`) + strings.Count(word, `\`)
	}
	return size, windowsCommandLine
}
