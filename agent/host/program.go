package host

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Banner is the first line of the agent's own files, where their format has comments.
const Banner = "# Written by azure-node-agent. Change its config, not this file.\n"

// UnitDir holds the systemd units and drop-ins that the agent writes.
const UnitDir = "/etc/systemd/system"

// UnitDirs returns where images and operators put units, in systemd's order of precedence.
func UnitDirs() []string {
	return []string{UnitDir, "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"}
}

// Program is a service that the agent defines.
type Program struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Binary      string   `json:"binary"`
	Args        []string `json:"args"`
	// Runner, on Windows, is a command that is given Binary and Args, runs them and saves their output.
	Runner []string `json:"runner,omitempty"`
	// Env is readable by every user: no secrets.
	Env map[string]string `json:"env,omitempty"`
	// Needs are the services to start first.
	Needs []string `json:"needs,omitempty"`
}

// ServiceFile is part of a service's definition.
type ServiceFile struct {
	Path    string
	Content []byte
}

// ServiceFiles returns the files that make the service manager run the program, with each
// argument arriving unchanged.
func (v View) ServiceFiles(program Program) []ServiceFile {
	if v.OS == Windows {
		return v.windowsServiceFiles(program)
	}
	unit := v.ServiceDefinition(program.Name)
	environment := ServiceEnvironment(program.Name)
	argsVariable := strings.ToUpper(program.Name) + "_CONFIG"

	variables := map[string]string{argsVariable: joinWords(program.Args)}
	if v.canFeedKubeadmUnit(program.Name, environment) {
		maps.Copy(variables, map[string]string{
			"KUBELET_KUBECONFIG_ARGS": "", "KUBELET_CONFIG_ARGS": "", "KUBELET_KUBEADM_ARGS": "",
			"KUBELET_EXTRA_ARGS": variables[argsVariable],
		})
	}
	maps.Copy(variables, program.Env)
	files := []ServiceFile{
		{Path: environment, Content: EnvironmentFile(variables)},
		{Path: unit + ".d/90-azure-node-agent.conf", Content: dropIn(program, environment, argsVariable)},
	}
	if !v.HasUnit(program.Name + ".service") {
		content := fmt.Sprintf("%s[Unit]\nDescription=%s\n\n[Install]\nWantedBy=multi-user.target\n",
			Banner, program.Description)
		files = append(files, ServiceFile{Path: unit, Content: []byte(content)})
	}
	return files
}

// DefinesService reports whether the agent's files, and not the image's, say how the service starts.
func (v View) DefinesService(name string) bool {
	if v.OS == Windows {
		return v.Exists(v.ServiceDefinition(name))
	}
	return slices.ContainsFunc(v.ServiceFiles(Program{Name: name}), func(file ServiceFile) bool {
		content, _ := v.Files.ReadFile(file.Path)
		return bytes.HasPrefix(content, []byte(Banner))
	})
}

// canFeedKubeadmUnit reports whether to set the variables of kubeadm's drop-in too. With them, the
// unit that systemd loaded at boot runs the right command, and the first start need not wait for a
// daemon-reload. A node that runs without them stays so: adding them would restart its kubelet.
func (v View) canFeedKubeadmUnit(name, environment string) bool {
	if current, _ := v.Files.ReadFile(environment); bytes.HasPrefix(current, []byte(Banner)) {
		return bytes.Contains(current, []byte("\nKUBELET_KUBEADM_ARGS=\"\"\n"))
	}
	return slices.ContainsFunc(UnitDirs(), func(dir string) bool {
		content, _ := v.Files.ReadFile(dir + "/" + name + ".service.d/10-kubeadm.conf")
		return bytes.Contains(content, []byte(environment))
	})
}

// HasUnit reports whether the image brings a systemd unit. One that the agent wrote does not count.
func (v View) HasUnit(unit string) bool {
	for _, dir := range UnitDirs() {
		info, err := v.Files.Stat(dir + "/" + unit)
		if err != nil {
			continue
		}
		// An empty file is one of ours that was truncated; a link is the image's mask or alias.
		content, _ := v.Files.ReadFile(dir + "/" + unit)
		if info.Link != "" || len(content) > 0 && !bytes.HasPrefix(content, []byte(Banner)) {
			return true
		}
	}
	return false
}

// dropIn overrides whichever unit the image has, kubeadm's drop-in included. The arguments stay
// in the environment file, so that changing them needs no daemon-reload.
func dropIn(program Program, environment, argsVariable string) []byte {
	var unit bytes.Buffer
	unit.WriteString(Banner + "[Unit]\n")
	for _, need := range program.Needs {
		fmt.Fprintf(&unit, "Wants=%[1]s.service\nAfter=%[1]s.service\n", need)
	}
	binary := strings.ReplaceAll(joinWords([]string{program.Binary}), "%", "%%")
	fmt.Fprintf(&unit, `StartLimitIntervalSec=0

[Service]
EnvironmentFile=%s
ExecStart=
ExecStart=%s $%s
Restart=always
RestartSec=2
`, environment, binary, argsVariable)
	return unit.Bytes()
}

// EnvironmentFile encodes variables for systemd's EnvironmentFile=. A shell reads them the same way.
func EnvironmentFile(variables map[string]string) []byte {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "`", "\\`", `$`, `\$`)
	file := bytes.NewBufferString(Banner)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		fmt.Fprintf(file, "%s=\"%s\"\n", name, escape.Replace(variables[name]))
	}
	return file.Bytes()
}

var needsQuotes = regexp.MustCompile(`^$|[\s"'\\]`)

// joinWords is the inverse of how systemd splits $VARIABLE on a command line.
func joinWords(words []string) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	quoted := make([]string, len(words))
	for i, word := range words {
		if needsQuotes.MatchString(word) {
			word = `"` + escape.Replace(word) + `"`
		}
		quoted[i] = word
	}
	return strings.Join(quoted, " ")
}
