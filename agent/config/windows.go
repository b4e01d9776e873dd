package config

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// refusedOnWindows has each setting, or whole section, that has no effect on Windows, with what to do there if there
// is a way. A test lists all the others, so a new one cannot be ignored unnoticed.
var refusedOnWindows = map[string]string{
	"controlPlane": "", "host": "", "sysctls": "", "kernelModules": "", "containerd.cgroupDriver": "", "localDisks": "",

	"network":               "set the pod network up in the image, or with files and hooks",
	"proxy":                 "set HTTP_PROXY, HTTPS_PROXY and NO_PROXY for the whole machine in the image",
	"kubelet.reserve":       "give the amounts in kubelet.config.kubeReserved",
	"containerd.registries": "write hosts.toml with files, and name its folder in containerd.config",
	"files.owner":           "the mode says whether all users may read a file, or only administrators",
}

// windowsRefusal returns "" for a setting that is neither refused nor in a section that is.
func windowsRefusal(setting string) string {
	if setting == "network.wireServer" || setting == "network.imds" {
		// There they say only what to warn of.
		return ""
	}
	for name, instead := range refusedOnWindows {
		switch {
		case !strings.HasPrefix(setting+".", name+"."):
		case instead == "":
			return "applies only to Linux: remove it from a Windows node's config"
		default:
			return "applies only to Linux: on Windows, " + instead
		}
	}
	return ""
}

// CheckForWindows returns an error for each setting that would not work on a Windows node.
func (c *NodeConfig) CheckForWindows() (found Findings) {
	at := checker{config: c, found: &found}
	at.field("role").require(c.Role != RoleControlPlane, "must be worker on Windows: a control plane runs only on Linux")
	c.walkFields(func(s setting, name string) {
		isEmpty := s.IsZero() || (s.Kind() == reflect.Map || s.Kind() == reflect.Slice) && s.Len() == 0
		refusal := windowsRefusal(name)
		at.field(s.field...).require(isEmpty || refusal == "", "%s", refusal)
	})
	c.checkWindowsPaths(at)
	slices.SortStableFunc(found, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return found
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// walkFields visits the fields that hold no section themselves, each with its name without list indexes.
func (c *NodeConfig) walkFields(visit func(s setting, name string)) {
	c.walk(func(s setting) bool {
		t := s.Type()
		if t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		isSection := t.Kind() == reflect.Struct && t != reflect.TypeFor[Value]()
		if !isSection {
			visit(s, listIndex.ReplaceAllString(s.field.String(), ""))
		}
		return isSection
	})
}

var windowsPath = regexp.MustCompile(`^[A-Za-z]:[\\/][^<>:"|?*\x00-\x1f]*$`)

// checkWindowsPaths looks at the paths that the node will use, not at those that the config is read from.
func (c *NodeConfig) checkWindowsPaths(at checker) {
	check := func(at checker, path string) {
		at.require(path == "" || windowsPath.MatchString(path),
			`must be a Windows path: a drive, as in C:\k\NAME, and then none of < > : " | ? *`)
	}
	check(at.field("successMarker"), c.SuccessMarker)
	check(at.field("kubelet", "path"), c.Kubelet.Path)
	check(at.field("containerd", "configFile"), c.Containerd.ConfigFile)
	check(at.field("daemon", "metricsFile"), c.Daemon.MetricsFile)
	for _, key := range cloudPathKeys {
		path, _ := c.CloudProvider.Config[key].Decoded().(string)
		check(at.field("cloudProvider", "config", key), path)
	}
	for i, file := range c.Files {
		// The files step refuses a path that has no drive.
		if len(file.Path) > 1 && file.Path[1] == ':' {
			check(at.item("files", i).field("path"), file.Path)
		}
	}
	for i, hook := range c.Hooks {
		if len(hook.Command) > 0 && strings.HasPrefix(hook.Command[0], "/") {
			check(at.item("hooks", i).field("command"), hook.Command[0])
		}
	}
}
