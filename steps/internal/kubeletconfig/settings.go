package kubeletconfig

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// setting is one value in effect: a flag, a field, or an entry of either.
type setting struct {
	// name is as the user knows it. value is "" if it says no more than its absence would.
	name, value string
	// flag is set if it comes from one, and else path and raw.
	flag string
	path []string
	raw  any
}

func (s setting) String() string { return s.name + "=" + s.value }

// sameAsUnset are values that some spell out and others leave to kubelet.
var sameAsUnset = map[string]string{
	"read-only-port": "0", fieldMergeEviction: "false", flagCertDir: "/var/lib/kubelet/pki",
	flagRuntimeEndpoint: "unix:///run/containerd/containerd.sock",
}

// offWhenEmpty have a default, which an empty value switches off.
var offWhenEmpty = []string{"resolv-conf", "eviction-hard", "enforce-node-allocatable"}

// settings are keyed alike whether a flag or a field gives them. An entry's key is the flag, a space and its name.
func (o options) settings() map[string]setting {
	all := map[string]setting{}
	add := func(key string, s setting) {
		unset, hasUnset := sameAsUnset[key]
		switch {
		case s.value == "" && slices.Contains(offWhenEmpty, key):
			s.value = `""`
		case s.value == "0s" && s.flag == "", hasUnset && strings.Replace(s.value, "///var/run/", "///run/", 1) == unset:
			s.value = ""
		}
		all[key] = s
	}
	var walk func(path []string, raw any)
	walk = func(path []string, raw any) {
		name := strings.Join(path, ".")
		key := cmp.Or(flagOf(name), name)
		if flag := flagOf(path[0]); flag != "" && len(path) == 2 {
			key = flag + " " + path[1]
		}
		switch raw := raw.(type) {
		case nil:
		case map[string]any:
			for child, value := range raw {
				walk(append(slices.Clone(path), child), value)
			}
		default:
			add(key, setting{name: name, value: spell(name, raw), path: path, raw: raw})
		}
	}
	for name, raw := range o.fields {
		walk([]string{name}, raw)
	}
	for flag, value := range o.flags {
		if flag != flagFeatureGates {
			maps.DeleteFunc(all, func(key string, _ setting) bool { return strings.HasPrefix(key, flag+" ") })
		}
		entries := splitPairs(strings.ReplaceAll(value, "<", "="))
		if len(entries) == 0 || flag == flagTaints {
			add(flag, setting{name: "--" + flag, value: value, flag: flag})
			continue
		}
		for entry, value := range entries {
			add(flag+" "+entry, setting{name: "--" + flag + " " + entry, value: cmp.Or(value, `""`), flag: flag})
		}
	}
	delete(all, flagTaints)
	for _, text := range o.taints() {
		taint, slot, _ := parseTaint(text)
		add(flagTaints+" "+slot, setting{name: "--" + flagTaints, value: taint, flag: flagTaints})
	}
	return all
}

// taints are the flag's, which replace the field's.
func (o options) taints() []string {
	if o.flags.has(flagTaints) {
		return splitList(o.flags[flagTaints])
	}
	return o.fields.taints()
}
