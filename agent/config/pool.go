package config

import (
	"io/fs"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Reserve keeps CPU and memory from pods.
type Reserve struct {
	CPU    bool `json:"cpu,omitempty" jsonschema:"Set kubeReserved.cpu from the number of CPUs."`
	Memory bool `json:"memory,omitempty" jsonschema:"Set kubeReserved.memory from maxPods and the VM's memory."`
}

// File is a file to keep on the node.
type File struct {
	Path     string   `json:"path,omitempty" jsonschema:"Where it goes. Missing folders are created."`
	Content  Value    `json:"content,omitzero" config:"public" jsonschema:"Its content, byte for byte. Default: empty."`
	Secret   Value    `json:"secret,omitzero" config:"secret" jsonschema:"In place of content, for what no output may show."`
	Base64   bool     `json:"base64,omitempty" jsonschema:"Decode the content from base64."`
	Mode     string   `json:"mode,omitempty" jsonschema:"In octal. Default: 0644, or 0600 for a secret, a private key or content from Key Vault or the environment."`
	Owner    string   `json:"owner,omitempty" jsonschema:"A user, whose own group the file gets too. Default: root."`
	Restarts []string `json:"restarts,omitempty" jsonschema:"Services to restart, if they run, when the file changes or goes."`
}

// Permissions returns the mode, or zero if the config gives none.
func (f File) Permissions() fs.FileMode {
	mode, _ := strconv.ParseUint(strings.TrimPrefix(f.Mode, "0o"), 8, 32)
	return fs.FileMode(mode)
}

// IsSecret reports whether the file, with this content, must stay out of all output.
func (f File) IsSecret(content []byte) bool {
	return f.Secret.IsSet() || f.Content.KeyVault != "" || f.Content.Env != "" || holdsPrivateKey(string(content))
}

var (
	fileMode    = regexp.MustCompile(`^(0|0o)?[1-7][0-7]{2}$`)
	serviceName = regexp.MustCompile(`^\w[\w:.@\\-]*$`)
	hookName    = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)
)

func (f *File) validate(c *NodeConfig, at Field) Findings {
	found := slices.Concat(
		matching(c, at.Child("mode"), f.Mode, fileMode, "three octal digits that give the owner access, such as 0644"),
		matching(c, at.Child("owner"), f.Owner, accountName, "a user's name, with no group"),
	)
	if f.Path == "" {
		found = append(found, c.Errorf(at.Child("path"), "is required"))
	}
	if f.Content.IsSet() && f.Secret.IsSet() {
		found = append(found, c.Errorf(at.Child("secret"), "cannot be used with content; keep one"))
	}
	for i, name := range f.Restarts {
		if !serviceName.MatchString(name) {
			found = append(found, c.Errorf(at.Child("restarts").Index(i), "must be a service's name, such as containerd"))
		}
	}
	return found
}

// Hook is an operator's command.
type Hook struct {
	Name      string            `json:"name,omitempty" jsonschema:"Its step is hook-NAME."`
	Command   []string          `json:"command,omitempty" jsonschema:"The program and its arguments. No shell reads them, and reports show them."`
	Env       map[string]string `json:"env,omitempty" jsonschema:"Variables to add to the agent's own."`
	SecretEnv map[string]Value  `json:"secretEnv,omitempty" config:"secret" jsonschema:"More variables, whose values no output shows."`
	After     []string          `json:"after,omitempty" jsonschema:"Steps that must succeed first. The files step always comes first, unless before names it."`
	Before    []string          `json:"before,omitempty" jsonschema:"Steps that wait for the hook. Default: kubelet, unless after is set."`
	Timeout   Duration          `json:"timeout,omitempty" jsonschema:"When to kill it, with its process group. Default: 5m."`
}

func (h *Hook) validate(c *NodeConfig, at Field) Findings {
	var found Findings
	if !hookName.MatchString(h.Name) {
		found = append(found, c.Errorf(at.Child("name"), "must be lower-case letters, digits and -, such as mount-disks"))
	}
	switch {
	case len(h.Command) == 0 || h.Command[0] == "":
		found = append(found, c.Errorf(at.Child("command"), "must name a program, as in [/usr/local/bin/prepare, --all]"))
	case len(h.Command) == 1 && strings.ContainsAny(h.Command[0], " \n") && !absolutePath.MatchString(h.Command[0]):
		found = append(found, c.Errorf(at.Child("command"), `must list each argument apart; for a script, write [sh, -ec, "SCRIPT"]`))
	}
	checkNames := func(field string, names iter.Seq[string]) {
		for _, name := range slices.Sorted(names) {
			if !envName.MatchString(name) {
				found = append(found, c.Errorf(at.Child(field, safeName(name)), "is not a variable's name"))
			}
		}
	}
	checkNames("env", maps.Keys(h.Env))
	checkNames("secretEnv", maps.Keys(h.SecretEnv))
	return found
}
