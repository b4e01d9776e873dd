package host

// TellConsole writes a line to the serial console, which Azure's boot diagnostics show, or on
// Windows to the event log. It never waits: a console that is missing or full costs only the line.
func (v View) TellConsole(line string) {
	if v.Live() {
		tellConsole(line)
	}
}
