package kubeletconfig

import (
	"cmp"
	"fmt"
	"strings"
	"sync"

	"azure-node-agent/agent/config"
)

// Effective is kubelet's settings before they are rendered: the user's, over some layers of fields.
type Effective struct{ options }

// Layered leaves out a layer that cannot be encoded or a patch that does not apply, which Render reports.
func Layered(cfg *config.NodeConfig, lower ...map[string]any) Effective {
	fields := document{}
	for _, layer := range lower {
		copied, _ := newDocument(layer)
		fields.overlay(copied)
	}
	fields, _ = fields.patched(cfg)
	user, _ := newDocument(cfg.Kubelet.Config)
	fields.overlay(user)
	return Effective{options{newFlagSet(cfg.Kubelet.Flags), fields}}
}

// Value returns a setting as kubelet resolves it, spelt as its flag would be. The name is a field's,
// with dots if it is nested, or "--flag" for a flag that has no field.
func (o options) Value(name string) string {
	if value, ok := o.flags[flagOf(name)]; ok {
		return value
	}
	if value := o.fields.at(name); value != nil && value != "" {
		return spell(name, value)
	}
	return kubeletDefaults[name]
}

// RefusesCgroupV1 reports whether kubelet exits on a host that has cgroup v1.
func (o options) RefusesCgroupV1(version Version) bool {
	stated := o.Value("failCgroupV1")
	return laterFields()["failCgroupV1"].has(version) && isTrue(stated) || stated == "" && version.AtLeast(35)
}

// kubeletDefaults has those that a rule needs to know.
var kubeletDefaults = map[string]string{
	"--root-dir": "/var/lib/kubelet", "cgroupsPerQOS": "true", "enforceNodeAllocatable": "pods",
	"cpuManagerPolicy": "none", "memoryManagerPolicy": "None", "cpuCFSQuotaPeriod": "100ms",
	"imageGCHighThresholdPercent": "85", "imageGCLowThresholdPercent": "80",
}

// irregularFlags are those whose name is not their field's with dashes.
var irregularFlags = map[string]string{
	"authentication.anonymous.enabled": "anonymous-auth",
	"authorization.mode":               "authorization-mode",
	"eventRecordQPS":                   "event-qps",
	"imageGCHighThresholdPercent":      "image-gc-high-threshold",
	"imageGCLowThresholdPercent":       "image-gc-low-threshold",
	"imageMinimumGCAge":                "minimum-image-ttl-duration",
	"logging.format":                   "logging-format",
	"podPidsLimit":                     "pod-max-pids",
	"registryPullQPS":                  "registry-qps",
	"reservedSystemCPUs":               "reserved-cpus",
	"serverTLSBootstrap":               "rotate-server-certificates",
}

var flagsWithoutDashes = sync.OnceValue(func() map[string]string {
	flags := map[string]string{}
	for name := range knownFlags() {
		flags[strings.ReplaceAll(name, "-", "")] = name
	}
	return flags
})

// flagOf returns "" for a field that has no flag.
func flagOf(name string) string {
	if flag, isFlag := strings.CutPrefix(name, "--"); isFlag {
		return flag
	}
	return cmp.Or(irregularFlags[name], flagsWithoutDashes()[strings.ToLower(name)])
}

// at follows a name with dots.
func (d document) at(name string) any {
	if section, rest, nested := strings.Cut(name, "."); nested {
		return d.section(section).at(rest)
	}
	return d[name]
}

// separator is what a map's flag has between a key and its value.
func separator(name string) string {
	if name == fieldEvictionHard || name == "evictionSoft" {
		return "<"
	}
	return "="
}

// spell writes a field's value as its flag would have it.
func spell(name string, value any) string {
	var items []string
	switch value := value.(type) {
	case map[string]any:
		for _, key := range sortedKeys(value) {
			items = append(items, key+separator(name)+spell(key, value[key]))
		}
	case []any:
		if name == "reservedMemory" {
			return spellReservedMemory(value)
		}
		for _, item := range value {
			items = append(items, spell(name, item))
		}
	default:
		return fmt.Sprint(value)
	}
	return strings.Join(items, ",")
}

// spellReservedMemory gives 0:memory=1Gi,hugepages-1Gi=2Gi;1:memory=1Gi.
func spellReservedMemory(nodes []any) string {
	var items []string
	for _, item := range nodes {
		var node document
		node, _ = item.(map[string]any)
		items = append(items, cmp.Or(node.text("numaNode"), "0")+":"+joinPairs(node.section("limits")))
	}
	return strings.Join(items, ";")
}

// entries returns a setting that is a map.
func (o options) entries(name string) map[string]string {
	return splitPairs(strings.ReplaceAll(o.Value(name), separator(name), "="))
}
