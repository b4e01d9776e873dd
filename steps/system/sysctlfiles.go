package system

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

// sysctlDirs are in order of precedence: a file hides those of its name in later folders.
var sysctlDirs = []string{
	"/etc/sysctl.d", "/run/sysctl.d", "/usr/local/lib/sysctl.d", "/usr/lib/sysctl.d", "/lib/sysctl.d",
}

// sysctlLine is a line that sets a sysctl.
type sysctlLine struct{ place, key, value string }

// checkSysctlFiles names the lines that undo the agent's sysctls whenever the system's files are applied again.
func (s *Steps) checkSysctlFiles(context.Context) error {
	last := map[string]sysctlLine{}
	for _, file := range laterSysctlFiles(s.Host.Files) {
		for _, line := range readSysctlFile(s.Host.Files, file) {
			last[kernelSetting(line.key)] = line
		}
	}
	var conflicts []string
	for _, wanted := range s.wantedSysctls() {
		if line, set := last[kernelSetting(wanted.Key)]; set && line.value != wanted.Value {
			conflicts = append(conflicts,
				fmt.Sprintf("%s sets %s to %s, not %s", line.place, line.key, line.value, wanted.Value))
		}
	}
	if len(conflicts) == 0 {
		return nil
	}
	return fault.New(fault.Sysctl, "%s, and wins at the next `sysctl --system`", strings.Join(conflicts, "; ")).
		Fix("remove what conflicts from the image, or replace its file with `files`")
}

// laterSysctlFiles lists, in order, what is read after the agent's file. Only `sysctl --system` reads the last.
func laterSysctlFiles(files host.FileReader) (paths []string) {
	byName := map[string]string{}
	for _, dir := range sysctlDirs {
		names, _ := files.ReadDir(dir)
		for _, name := range names {
			if strings.HasSuffix(name, ".conf") && name > path.Base(sysctlFile) {
				byName[name] = cmp.Or(byName[name], dir+"/"+name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		paths = append(paths, byName[name])
	}
	return append(paths, "/etc/sysctl.conf")
}

// readSysctlFile finds nothing in a file that cannot be read. Comments and patterns give keys that match no sysctl,
// which is right: a pattern never wins over a key that some file spells out.
func readSysctlFile(files host.FileReader, file string) (lines []sysctlLine) {
	content, _ := files.ReadFile(file)
	for i, text := range strings.Split(string(content), "\n") {
		if key, value, found := strings.Cut(text, "="); found {
			lines = append(lines, sysctlLine{
				place: fmt.Sprintf("%s:%d", file, i+1),
				// A leading dash only says that failure is no error.
				key:   dottedSysctl(strings.TrimPrefix(strings.TrimSpace(key), "-")),
				value: strings.Join(strings.Fields(value), " "),
			})
		}
	}
	return lines
}

// kernelSetting gives one name to the two keys for IPv4 forwarding.
func kernelSetting(key string) string {
	if key == "net.ipv4.conf.all.forwarding" {
		return "net.ipv4.ip_forward"
	}
	return key
}
