package cse

import (
	"path"
	"regexp"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"

	"azure-node-agent/agent/config"
)

// usualCommand is how aks-engine's units use the variables, for when the unit is not at hand.
const usualCommand = "/usr/local/bin/kubelet --node-labels=${KUBELET_NODE_LABELS} " +
	"$KUBELET_CONFIG $KUBELET_OPTS $KUBELET_REGISTER_NODE $KUBELET_REGISTER_WITH_TAINTS"

var (
	environmentLine = regexp.MustCompile(`(?m)^[ \t]*(\w+)[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(.*?))[ \t]*$`)
	commandWord     = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)
	quotedText      = regexp.MustCompile(`"([^"]*)"|'([^']*)'`)
	bracedVariable  = regexp.MustCompile(`\$\{\w+\}`)
	flagWord        = regexp.MustCompile(`(?s)^--?([A-Za-z][\w.-]*)(=(.*))?$`)
)

// parseEnvironmentFile reads systemd's format, which is no shell's: a value may hold spaces and < unquoted.
func parseEnvironmentFile(text string) map[string]string {
	variables := map[string]string{}
	for _, match := range environmentLine.FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", ""), -1) {
		variables[match[1]] = escapedInQuotes.ReplaceAllString(match[2], "$1") + match[3] +
			escaped.ReplaceAllString(match[4], "$1")
	}
	return variables
}

// execStart returns a unit's command, or "".
func execStart(text string) (command string) {
	options, _ := unit.DeserializeOptions(strings.NewReader(text))
	for _, option := range options {
		if option.Section == "Service" && option.Name == "ExecStart" {
			command = strings.ReplaceAll(option.Value, "\\\n", " ")
		}
	}
	return command
}

func splitWords(text string) []string {
	words := commandWord.FindAllString(text, -1)
	for i, word := range words {
		words[i] = quotedText.ReplaceAllString(word, "$1$2")
	}
	return words
}

// expand gives the argv that systemd makes of a command: $NAME is split into words, ${NAME} is not.
func expand(command string, variables map[string]string) (argv []string) {
	for _, word := range splitWords(command) {
		if name, ok := strings.CutPrefix(word, "$"); ok && !strings.HasPrefix(name, "{") {
			argv = append(argv, splitWords(variables[name])...)
			continue
		}
		argv = append(argv, bracedVariable.ReplaceAllStringFunc(word, func(braced string) string {
			return variables[strings.Trim(braced, "${}")]
		}))
	}
	return argv
}

// describeKubelet puts the kubelet that the operator's unit starts into cfg.
func (f *files) describeKubelet(cfg *config.NodeConfig) {
	argv := expand(execStart(f.unit), f.defaults)
	if len(argv) == 0 || path.Base(argv[0]) != "kubelet" {
		argv = expand(usualCommand, f.defaults)
	} else if path.IsAbs(argv[0]) && argv[0] != f.node.Paths.KubeletBinaries[0] {
		cfg.Kubelet.Path = argv[0]
	}
	cfg.Kubelet.Flags = map[string]string{}
	for i, word := range argv {
		match := flagWord.FindStringSubmatch(word)
		if match == nil {
			continue
		}
		value := match[3]
		if match[2] == "" {
			if value = "true"; i+1 < len(argv) && !strings.HasPrefix(argv[i+1], "-") {
				value = argv[i+1]
			}
		}
		addFlag(cfg, "--"+strings.ReplaceAll(match[1], "_", "-"), value)
	}
}

// addFlag gives labels and taints their own fields. Kubelet adds up repeats of those, too.
func addFlag(cfg *config.NodeConfig, name, value string) {
	items := strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
	switch name {
	case "--node-labels":
		for _, item := range items {
			if cfg.Node.Labels == nil {
				cfg.Node.Labels = map[string]string{}
			}
			key, value, _ := strings.Cut(item, "=")
			cfg.Node.Labels[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	case "--register-with-taints":
		cfg.Node.Taints = append(cfg.Node.Taints, items...)
	default:
		cfg.Kubelet.Flags[name] = value
	}
}
