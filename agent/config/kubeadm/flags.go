package kubeadm

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/internal/document"
)

// listFlags are kubelet's flags that gather their values when they are repeated.
var listFlags = strings.Fields(`--allowed-unsafe-sysctls --cluster-dns --enforce-node-allocatable --eviction-hard
	--eviction-minimum-reclaim --eviction-soft --eviction-soft-grace-period --feature-gates --kube-reserved
	--manifest-url-header --node-labels --qos-reserved --system-reserved --tls-cipher-suites
	--cpu-manager-policy-options --topology-manager-policy-options`)

// RepeatedFlag returns the one value that means to kubelet what two of the flag do.
func RepeatedFlag(name, earlier, later string) string {
	switch name = document.FlagName(name); {
	case name == "--reserved-memory":
		return strings.Trim(earlier+";"+later, ";")
	case slices.Contains(listFlags, name):
		return strings.Trim(earlier+","+later, ",")
	}
	return later
}

// FlagsIn reads kubelet's command line. It passes over words that belong to no flag, such as the program.
func FlagsIn(args []string) map[string]string {
	flags := map[string]string{}
	for i, arg := range args {
		name, value, hasValue := strings.Cut(arg, "=")
		switch {
		case !strings.HasPrefix(name, "-"):
			continue
		case hasValue:
		case i+1 < len(args) && !strings.HasPrefix(args[i+1], "-"):
			value = args[i+1]
		default:
			value = "true"
		}
		name = document.FlagName(name)
		flags[name] = RepeatedFlag(name, flags[name], value)
	}
	return flags
}

// SocketFlags returns the flags that kubeadm gives kubelet for a runtime's socket.
func SocketFlags(socket string) (map[string]string, error) {
	const endpoint = "--container-runtime-endpoint"
	switch slashed := strings.ReplaceAll(socket, `\`, "/"); {
	case strings.HasSuffix(socket, "/var/run/dockershim.sock"):
		return map[string]string{"--container-runtime": "docker", "--network-plugin": "cni"}, nil
	case strings.HasPrefix(slashed, "//./pipe/"):
		return map[string]string{endpoint: "npipe://" + slashed}, nil
	case strings.HasPrefix(socket, "/"):
		return map[string]string{endpoint: "unix://" + socket}, nil
	case strings.HasPrefix(socket, "unix://") || strings.HasPrefix(socket, "npipe:"):
		return map[string]string{endpoint: socket}, nil
	}
	return nil, errors.New("must be a socket, such as unix:///run/containerd/containerd.sock")
}

// readFlags takes the map of v1beta3 and earlier, or the list of v1beta4.
func (c *converter) readFlags(e field) {
	if e.Value.Kind == yaml.SequenceNode {
		c.records(e, []string{"name", "value"}, func(arg map[string]string, item field) {
			c.putFlag(arg["name"], text(arg["value"], 0), item)
		})
	} else if c.Expect(e.Value, yaml.MappingNode, e.at) {
		for arg := range c.Entries(e.Value, e.at, document.AsTyped) {
			if document.IsNull(arg.Value) && arg.Value.Anchor == "" {
				arg.Value = text("", arg.Key.Line)
			}
			c.putFlag(arg.Name, arg.Value, field{arg, c.Key(e.at.Aside(), config.SafeName(arg.Name), arg.Key)})
		}
	}
}

func (c *converter) putFlag(name string, value *yaml.Node, from field) {
	earlier := c.flags[document.FlagName(name)]
	if earlier == nil {
		// An alias may share the user's node.
		own := *value
		c.flags[document.FlagName(name)] = &own
		c.put(config.Field{"kubelet", "flags", name}, &own, from)
		return
	}
	both := RepeatedFlag(name, earlier.Value, value.Value)
	if both == value.Value && earlier.Value != "" && earlier.Value != both {
		c.Warn(from.at, "replaces an earlier value of the same flag")
	}
	*earlier = *text(both, earlier.Line)
}

// runtimeSocket gives way to kubeletExtraArgs, as in kubeadm.
func (c *converter) runtimeSocket() {
	e, given := c.given["nodeRegistration.criSocket"]
	if !given || !c.Expect(e.Value, yaml.ScalarNode, e.at) {
		return
	}
	flags, err := SocketFlags(e.Value.Value)
	c.FailOn(e.at, err)
	for name, value := range flags {
		if c.flags[name] == nil {
			c.putFlag(name, text(value, 0), e)
		}
	}
}
