package display

import (
	"os"

	"golang.org/x/sys/windows"
)

// obeysEscapes switches escape sequences on, since a Windows console starts by printing them.
func obeysEscapes(terminal *os.File) bool {
	var mode uint32
	console := windows.Handle(terminal.Fd())
	return windows.GetConsoleMode(console, &mode) == nil &&
		windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
