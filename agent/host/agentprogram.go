package host

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// AgentProgram returns the path by which a Linux unit can run the agent at a later boot. The error says why
// this copy will not do: it is gone by then, or another user could put their own program in its place.
func (v View) AgentProgram() (string, error) {
	if !v.Live() {
		path, _ := v.Find("/usr/bin/agent", "/usr/local/bin/agent", "/opt/bin/agent")
		return path, nil
	}
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	return path, v.checkLasting(path)
}

func (v View) checkLasting(program string) error {
	for path := program; path != "/"; path = v.Dir(path) {
		info, err := v.Files.Stat(path)
		switch {
		case err != nil:
			return err
		case slices.Contains([]string{"/run", "/tmp", "/dev"}, path):
			return fmt.Errorf("the agent runs from %s, which a reboot empties", path)
		case info.UID != 0 || info.Mode&0o002 != 0 || info.GID != 0 && info.Mode&0o020 != 0:
			return fmt.Errorf("the agent runs as %s, and a user other than root can write %s", program, path)
		}
	}
	return nil
}

// UnitArgument makes text one literal argument of a unit's Exec line.
func UnitArgument(text string) string {
	return strings.NewReplacer("%", "%%", "$", "$$").Replace(joinWords([]string{text}))
}
