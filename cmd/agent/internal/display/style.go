// Package display prints runs and errors for people: in colour on a terminal, plain elsewhere.
package display

import (
	"io"
	"os"
	"time"

	"golang.org/x/term"

	"azure-node-agent/agent/report"
)

// ANSI colours.
const (
	dim    = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

var statusColours = map[report.Status]string{
	report.StatusPending:   dim,
	report.StatusRunning:   cyan,
	report.StatusChanged:   yellow,
	report.StatusUnchanged: green,
	report.StatusSkipped:   dim,
	report.StatusFailed:    red,
	report.StatusBlocked:   red,
}

var resultColours = map[report.Result]string{
	report.ResultRunning: cyan, report.ResultSucceeded: green, report.ResultFailed: red,
}

// style is what an output can show.
type style struct {
	// width is 0 unless the output is a terminal that can redraw a line.
	width    int
	coloured bool
}

func styleOf(out io.Writer) style {
	file, isFile := out.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) || !obeysEscapes(file) {
		return style{}
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil || width <= 0 {
		width = 80
	}
	return style{width: width, coloured: os.Getenv("NO_COLOR") == ""}
}

func (s style) paint(colour, text string) string {
	if !s.coloured || colour == "" {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

func duration(milliseconds int64) string {
	d := time.Duration(milliseconds) * time.Millisecond
	switch {
	case d == 0:
		return "0ms"
	case d >= time.Minute:
		d = d.Round(time.Second)
	case d >= time.Second:
		d = d.Round(100 * time.Millisecond)
	}
	return d.String()
}
