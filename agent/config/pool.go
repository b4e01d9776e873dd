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
	Mode     string   `json:"mode,omitempty" form:"fileMode" jsonschema:"In octal. Default: 0644, or 0600 for a secret, a private key or content from Key Vault or the environment."`
	Owner    string   `json:"owner,omitempty" form:"owner" jsonschema:"A user, whose own group the file gets too. Default: root."`
	Restarts []string `json:"restarts,omitempty" form:"service" jsonschema:"Services to restart, if they run, when the file changes or goes."`
}

// Permissions returns the mode, or zero if the config gives none.
func (f File) Permissions() fs.FileMode {
	mode, _ := strconv.ParseUint(strings.TrimPrefix(f.Mode, "0o"), 8, 32)
	return fs.FileMode(mode)
}

// IsSecret reports whether the file, with this content, must stay out of all output.
func (f File) IsSecret(content []byte) bool {
	return f.Secret.IsSet() || f.Content.KeyVault != "" || f.Content.Env != "" || HoldsPrivateKey(string(content))
}

func (f *File) validate(at checker) {
	at.field("path").require(f.Path != "", "is required")
	at.field("secret").require(!f.Content.IsSet() || !f.Secret.IsSet(), "cannot be used with content; keep one")
}

// Hook is an operator's command.
type Hook struct {
	Name      string            `json:"name,omitempty" jsonschema:"Its step is hook-NAME."`
	Command   []string          `json:"command,omitempty" config:"text" jsonschema:"The program and its arguments. No shell reads them, and reports show them."`
	Env       map[string]string `json:"env,omitempty" config:"text" jsonschema:"Variables to add to the agent's own. Those that the config names in {env} are not passed on."`
	SecretEnv map[string]Value  `json:"secretEnv,omitempty" config:"secret" jsonschema:"More variables, whose values no output shows."`
	After     []string          `json:"after,omitempty" jsonschema:"Steps that must succeed first. The files step always comes first, unless before names it."`
	Before    []string          `json:"before,omitempty" jsonschema:"Steps that wait for the hook. Default: kubelet, unless after is set."`
	When      HookTime          `json:"when,omitempty" jsonschema:"Whether it runs once for the machine, or once in every boot. Default: once."`
	Timeout   Duration          `json:"timeout,omitempty" jsonschema:"When to kill it, with its process group. Default: 5m."`
}

// HookTime says how often a hook runs.
type HookTime string

// The choices. The zero value is HookOnce.
const (
	HookOnce   HookTime = "once"
	HookAtBoot HookTime = "boot"
)

func (HookTime) Choices() []string { return texts(HookOnce, HookAtBoot) }

var hookName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)

func (h *Hook) validate(at checker) {
	at.field("name").require(hookName.MatchString(h.Name), "must be lower-case letters, digits and -, such as mount-disks")
	switch {
	case len(h.Command) == 0 || h.Command[0] == "":
		at.field("command").fail("must name a program, as in [/usr/local/bin/prepare, --all]")
	case len(h.Command) == 1 && strings.ContainsAny(h.Command[0], " \n") && !IsAbsolute(h.Command[0]):
		at.field("command").fail(`must list each argument apart; for a script, write [sh, -ec, "SCRIPT"]`)
	default:
		at.item("command", 0).oneLine(h.Command[0])
	}
	at.field("env").variableNames(maps.Keys(h.Env))
	at.field("secretEnv").variableNames(maps.Keys(h.SecretEnv))
}

func (c checker) variableNames(names iter.Seq[string]) {
	for _, name := range slices.Sorted(names) {
		if !EnvName.MatchString(name) {
			c.failKey(name, "is not a variable's name")
		}
	}
}
