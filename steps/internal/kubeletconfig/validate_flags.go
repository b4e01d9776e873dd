package kubeletconfig

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"

	"azure-node-agent/agent/config"
)

const (
	exitsAtOnce = "makes kubelet exit instead of running the node: remove it"
	// maxArgument is Linux's limit for one argument or environment variable.
	maxArgument = 128<<10 - 1
)

var flagNamePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]*$`)

// checkFlags repeats no value that it does not understand: a flag may hold a password.
func (c *checker) checkFlags() {
	spelt := map[string]string{}
	for _, key := range sortedKeys(c.cfg.Kubelet.Flags) {
		field, name, value := flagsField.Child(key), flagName(key), flagValue(c.cfg.Kubelet.Flags[key])
		switch {
		case c.cfg.Undecodable(field):
		case !flagNamePattern.MatchString(name):
			c.errorf(field,
				`is not a flag's name: write the name as the key and the rest as its value, as in "--max-pods": "30"`)
		case spelt[name] != "":
			c.errorf(field, "is the same flag as %s: keep one", spelt[name])
		case !utf8.ValidString(value) || strings.ContainsFunc(value, cannotTravel):
			c.errorf(field, "the value holds a NUL or is not UTF-8 text, so it cannot be passed to kubelet: retype it")
		case len("--"+name+"="+value) > maxArgument:
			c.errorf(field, "the value is longer than the 128 KiB that an argument can be: use kubelet.config")
		case c.checkFlagExists(field, name, value):
			c.checkFlagValue(field, name, value)
			c.checkTwin(name, value)
		}
		spelt[name] = key
	}
}

// cannotTravel is true for NUL, and for the non-characters that systemd refuses in a variable.
func cannotTravel(r rune) bool {
	return r == 0 || r >= 0xFDD0 && r <= 0xFDEF || r&0xFFFE == 0xFFFE
}

// checkFlagExists reports whether the flag will reach kubelet.
func (c *checker) checkFlagExists(field config.Field, name, value string) bool {
	versions, known := knownFlags()[name]
	switch {
	case !known && c.from(newestMinor+1):
		c.warnf(field, "is not a flag that the agent knows, and is passed on to kubelet %s%s",
			c.version, c.suggestFlag(name, ""))
	case !known && c.version == nil && c.suggestFlag(name, "") == "":
		c.errorf(field, "unknown flag --%s: remove it, or set kubelet.version if it belongs to a kubelet after 1.%d",
			name, newestMinor)
	case !known:
		c.errorf(field, "unknown flag --%s%s", name, c.suggestFlag(name, ": remove it, or see kubelet --help"))
	case versions.gone == oldestMinor || c.version != nil && versions.removed(*c.version):
		c.checkRemovedFlag(field, name, value, versions.gone)
	case c.before(versions.since):
		c.errorf(field, "kubelet %s does not have --%s, which came in 1.%d or later: remove it or upgrade kubelet",
			c.version, name, versions.since)
	case c.windows && isLinuxOnlyFlag(name, value):
		c.errorf(field, linuxOnly)
	case c.windows && isLinuxPath(value):
		c.errorf(field, linuxPath)
	case !c.windows && strings.HasPrefix(name, "windows-"):
		c.errorf(field, "applies only to Windows: remove it from a Linux node's config")
	default:
		return true
	}
	return false
}

func (c *checker) suggestFlag(name, fallback string) string {
	var current []string
	for known, versions := range knownFlags() {
		if c.version == nil || versions.has(*c.version) {
			current = append(current, "--"+known)
		}
	}
	return didYouMean(name, current, fallback)
}

func (c *checker) checkRemovedFlag(field config.Field, name, value string, gone int) {
	if instead := replacement(name, value); instead != "" {
		c.errorf(field, "kubelet has no --%s from 1.%d on, and dropping it would change what the node does: %s",
			name, gone, instead)
		return
	}
	advice := "remove it"
	switch {
	case value == "":
		// The three empty cloud flags still say that the pool needs no azure.json.
		if (name == flagCloudConfig || name == flagACRConfig) && !NeedsCloudConfig(c.cfg.Kubelet.Flags) {
			advice = "it still keeps azure.json off this node, as cloudProvider.write: never would"
		}
	case name == flagACRConfig:
		advice = "to pull from a private registry, set --image-credential-provider-config and " +
			"--image-credential-provider-bin-dir"
	case name == "network-plugin" || strings.HasPrefix(name, "cni-"):
		advice = "the container runtime's own config sets up pod networking"
	case name == "pod-infra-container-image":
		advice = "the container runtime's own config names the sandbox image"
	}
	c.warnf(field, "kubelet has no --%s from 1.%d on, so it is dropped; %s", name, gone, advice)
}

// replacement says what to use for a removed flag whose value the node depends on. It returns ""
// when the flag can be dropped.
func replacement(name, value string) string {
	if value == "" {
		return ""
	}
	switch name {
	case flagRuntime:
		if value != runtimeRemote {
			return "use containerd, or another CRI runtime with --container-runtime-endpoint"
		}
	case "register-schedulable":
		if isFalse(value) {
			return "add a NoSchedule taint to node.taints"
		}
	case "allow-privileged":
		if isFalse(value) {
			return "forbid privileged pods with an admission policy"
		}
	case "experimental-kernel-memcg-notification":
		if isTrue(value) {
			return "use --kernel-memcg-notification"
		}
	case "experimental-allowed-unsafe-sysctls", "experimental-fail-swap-on", "experimental-qos-reserved":
		return "use --" + strings.TrimPrefix(name, "experimental-")
	case "experimental-bootstrap-kubeconfig":
		return "use discovery"
	case "dynamic-config-dir":
		return "put the settings in kubelet.config"
	case "seccomp-profile-root":
		if value != "/var/lib/kubelet/seccomp" {
			return "move the profiles to the seccomp folder in kubelet's root directory"
		}
	}
	return ""
}

// checkFlagValue looks at the flags that the agent itself depends on.
func (c *checker) checkFlagValue(field config.Field, name, value string) {
	switch name {
	case "help", "version", "runonce":
		if !isFalse(value) {
			c.errorf(field, exitsAtOnce)
		}
	case flagWindowsService:
		if !isTrue(value) {
			c.errorf(field, "the agent runs kubelet as a Windows service: remove this flag")
		}
	case flagConfig:
		c.requireOwnPath(field, name, value, "put the file's fields in kubelet.config")
	case flagKubeconfig:
		c.requireOwnPath(field, name, value,
			"give the API server and the credentials in cluster and credentials, or in discovery")
	case flagBootstrap, "experimental-bootstrap-kubeconfig":
		if c.cfg.Discovery != nil {
			c.requireOwnPath(field, flagBootstrap, value, "give the token in discovery")
		} else if value != "" {
			c.errorf(field, "the agent writes kubelet's kubeconfigs: remove this flag, and give the token in discovery")
		}
	case flagCertDir:
		if c.cfg.Discovery != nil {
			c.requireOwnPath(field, name, value, "let discovery find kubelet's certificate there")
		}
	case flagRuntime:
		c.checkRuntime(field, value)
	case flagRuntimeEndpoint:
		if value == "" && c.flags[flagRuntime] != runtimeDocker {
			c.errorf(field, "kubelet cannot start without a runtime: remove this flag to use containerd, or name a socket")
		}
	case flagHostname:
		c.checkHostname(field, canonicalName(value))
	case flagNodeIP:
		c.checkNodeIP(field, splitList(value))
	}
}

// requireOwnPath lets a flag repeat the agent's path, as aks-engine's configs do, but not move it.
func (c *checker) requireOwnPath(field config.Field, name, value, instead string) {
	if own := ownPath(name, c.windows, c.cfg.Discovery != nil); !samePath(value, own, c.windows) {
		c.errorf(field, "the agent sets --%s to %s: remove this flag, and %s", name, own, instead)
	}
}

func (c *checker) checkRuntime(field config.Field, value string) {
	switch {
	case value == runtimeRemote:
	case c.from(24):
		c.errorf(field, "kubelet %s has no built-in Docker support, and takes only remote: "+
			"remove this flag and use containerd, or name another CRI runtime with --container-runtime-endpoint", c.version)
	case value != runtimeDocker:
		c.errorf(field,
			"%q is not a runtime that kubelet knows: use remote, which covers containerd, or docker (before 1.24)", value)
	}
}

func (c *checker) checkHostname(field config.Field, name string) {
	switch {
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		c.errorf(field, "%q is not a node name: use letters, digits, '-' and '.', or remove this flag", name)
	case c.cfg.Node.Name != "" && canonicalName(c.cfg.Node.Name) != name:
		c.errorf(field, "names the node %s, but node.name says %s: keep one", name, c.cfg.Node.Name)
	}
}

func (c *checker) checkNodeIP(field config.Field, texts []string) {
	ips := make([]netip.Addr, len(texts))
	for i, text := range texts {
		var err error
		if ips[i], err = netip.ParseAddr(text); err != nil || ips[i].Zone() != "" {
			c.errorf(field, "%q is not an IP address: give one, or one of each family", text)
			return
		}
	}
	specified := parseIPs(texts)
	switch {
	case len(ips) > 2 || len(ips) == 2 && (ips[0].Is4() == ips[1].Is4() || len(specified) != 2):
		c.errorf(field, "kubelet takes one address, or one IPv4 and one IPv6 address that are not 0.0.0.0 or ::")
	case len(ips) == 2 && c.version != nil &&
		!takesTwoIPs(*c.version, c.flags.provider(), effectiveGates(c.flags, c.fields)):
		c.errorf(field, "kubelet %s takes one address with --cloud-provider=%s: give only the first",
			c.version, c.flags.provider())
	case len(specified) > 0 && len(c.cfg.Node.IPs) > 0 && !slices.Equal(specified, parseIPs(c.cfg.Node.IPs)):
		c.errorf(field, "differs from node.ips: keep one")
	}
}
