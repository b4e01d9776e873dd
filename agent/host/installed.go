package host

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"

	"azure-node-agent/agent/fault"
)

// ServiceDefinition returns the file without which a service that the agent defines would not exist.
func (l Layout) ServiceDefinition(name string) string {
	if l.OS == Windows {
		return `C:\k\services\` + name + ".json"
	}
	return UnitDir + "/" + name + ".service"
}

// ServiceEnvironment is the file that holds the arguments of a systemd service that the agent defines.
func ServiceEnvironment(name string) string { return "/etc/default/" + name }

// windowsProgram returns fs.ErrNotExist for a service that the agent does not define.
func windowsProgram(files FileReader, name string) (program Program, _ error) {
	path := LayoutOf(Windows).ServiceDefinition(name)
	content, err := files.ReadFile(path)
	if err != nil {
		return program, err
	}
	if err := json.Unmarshal(content, &program); err != nil {
		return program, fault.New(fault.ServiceStart, "%s is damaged: %w", path, err).Fix("`agent run` writes it again")
	}
	return program, nil
}

var (
	plainFlag = regexp.MustCompile(`(--[a-z0-9-]+)=([^\s"\\]*)`)
	variable  = regexp.MustCompile(`(?m)(?:^|\x00)(\w+)="?([^"\x00\n]*)`)
)

// ServiceFlags reads back the --name=value arguments in a service's files. On Linux those may be the
// image's own, so it is for plain values: one ends at a quote, a backslash or a space.
func (v View) ServiceFlags(name string) (map[string]string, error) {
	flags := map[string]string{}
	if v.OS == Windows {
		program, err := windowsProgram(v.Files, name)
		for _, arg := range program.Args {
			if flag, value, found := strings.Cut(arg, "="); found {
				flags[flag] = value
			}
		}
		return flags, err
	}
	content, err := v.Files.ReadFile(ServiceEnvironment(name))
	for _, match := range plainFlag.FindAllStringSubmatch(string(content), -1) {
		flags[match[1]] = match[2]
	}
	return flags, err
}

// ServiceEnv returns a service's variables, with those that the image set if they can be learned.
// A systemd service that is not running is judged by the environment file.
func (v View) ServiceEnv(ctx context.Context, name, environmentFile string) (map[string]string, error) {
	variables := map[string]string{}
	if v.OS == Windows {
		if v.Live() {
			// A service gets the machine's variables, as this process did. Their names have no case.
			for _, pair := range os.Environ() {
				key, value, _ := strings.Cut(pair, "=")
				variables[strings.ToUpper(key)] = value
			}
		}
		program, _ := windowsProgram(v.Files, name)
		maps.Copy(variables, program.Env)
		return variables, nil
	}
	if status, err := v.Services.Status(ctx, name); err == nil && status.Running {
		environmentFile = fmt.Sprintf("/proc/%d/environ", status.PID)
	}
	content, err := v.ReadIfPresent(environmentFile)
	for _, match := range variable.FindAllStringSubmatch(string(content), -1) {
		variables[match[1]] = match[2]
	}
	return variables, err
}
