package kubeletconfig

import (
	"maps"
	"slices"

	"azure-node-agent/agent/config"
)

// checker gathers the findings about one config.
type checker struct {
	cfg      *config.NodeConfig
	version  *Version
	windows  bool
	flags    flagSet
	fields   document
	findings config.Findings
}

var (
	flagsField  = config.Field{"kubelet", "flags"}
	configField = config.Field{"kubelet", "config"}
)

// Validate checks labels, taints, flags, config fields and feature gates. With a nil version it
// reports only what holds for every supported kubelet.
func Validate(cfg *config.NodeConfig, version *Version, windows bool) config.Findings {
	c := &checker{cfg: cfg, version: version, windows: windows, flags: newFlagSet(cfg.Kubelet.Flags)}
	var err error
	if c.fields, err = newDocument(cfg.Kubelet.Config); err != nil {
		c.errorf(configField, "%v", err)
	}
	c.checkVersion()
	c.checkLabels()
	c.checkTaints()
	c.checkFlags()
	c.checkFields()
	c.checkGates()
	c.checkProvider()
	c.checkHealthz()
	return c.findings
}

// errorf only warns about an unmanaged kubelet, whose settings the config describes and does not set.
func (c *checker) errorf(field config.Field, format string, args ...any) {
	if c.cfg.Kubelet.Unmanaged {
		c.warnf(field, format, args...)
		return
	}
	c.findings = append(c.findings, c.cfg.Errorf(field, format, args...))
}

func (c *checker) warnf(field config.Field, format string, args ...any) {
	c.findings = append(c.findings, c.cfg.Warnf(field, format, args...))
}

// flagField finds a flag under the spelling that the user gave it.
func (c *checker) flagField(name string) config.Field {
	for _, key := range sortedKeys(c.cfg.Kubelet.Flags) {
		if flagName(key) == name {
			return flagsField.Child(key)
		}
	}
	return flagsField
}

// from and before are both false while the version is not known.
func (c *checker) from(minor int) bool   { return c.version != nil && c.version.AtLeast(minor) }
func (c *checker) before(minor int) bool { return c.version != nil && !c.version.AtLeast(minor) }

func (c *checker) checkVersion() {
	field := config.Field{"kubelet", "version"}
	if text := c.cfg.Kubelet.Version; text != "" && c.version == nil {
		stated, err := ParseVersion(text)
		if err != nil {
			c.findings = append(c.findings, c.cfg.Errorf(field, "%v", err))
			return
		}
		c.version = &stated
	}
	switch {
	case c.before(oldestMinor):
		c.errorf(field, "kubelet %s is too old: use 1.%d or later", c.version, oldestMinor)
		c.version = nil
	case c.from(newestMinor + 1):
		c.warnf(field, "kubelet %s is newer than 1.%d, the newest that this agent was checked against; "+
			"settings that the agent does not know are passed on", c.version, newestMinor)
	}
}

func (c *checker) checkLabels() {
	inFlag, err := parseLabels(c.flags[flagLabels])
	if err != nil {
		c.errorf(c.flagField(flagLabels), "%v", err)
	}
	for _, key := range sortedKeys(c.cfg.Node.Labels) {
		field, value := config.Field{"node", "labels", key}, c.cfg.Node.Labels[key]
		if err := checkLabel(key, value); err != nil {
			c.errorf(field, "%v", err)
		} else if other, ok := inFlag[key]; ok && other != value {
			c.warnf(field, "replaces the value %q that --node-labels gives this label", other)
		}
	}
	for _, key := range sortedKeys(inFlag) {
		if err := checkLabel(key, inFlag[key]); err != nil {
			c.errorf(c.flagField(flagLabels), "%v", err)
		}
	}
}

func (c *checker) checkTaints() {
	c.checkTaintList(c.cfg.Node.Taints, config.Field{"node", "taints"}.Index)
	c.checkTaintList(splitList(c.flags[flagTaints]), func(int) config.Field { return c.flagField(flagTaints) })
	c.checkTaintList(c.fields.taints(), configField.Child(fieldTaints).Index)
}

func (c *checker) checkTaintList(texts []string, field func(int) config.Field) {
	seen := map[string]taint{}
	for i, text := range texts {
		if c.cfg.Undecodable(field(i)) {
			continue
		}
		parsed, err := parseTaint(text)
		if err != nil {
			c.errorf(field(i), "%v", err)
			continue
		}
		if earlier, ok := seen[parsed.slot()]; ok && earlier != parsed {
			c.errorf(field(i), "taints %s and %s have the same key and effect, which the API server refuses: keep one",
				earlier, parsed)
		}
		seen[parsed.slot()] = parsed
	}
}

func (c *checker) checkFields() {
	for _, name := range sortedKeys(c.fields) {
		field, value := configField.Child(name), c.fields[name]
		since := laterFields()[name].since
		switch {
		case value == nil:
		case name == "apiVersion" && value != configAPIVersion:
			c.errorf(field, "must be %s, or left out", configAPIVersion)
		case name == "kind" && value != configKind:
			c.errorf(field, "must be %s, or left out", configKind)
		case name == "runOnce" && value == true:
			c.errorf(field, exitsAtOnce)
		case c.windows && isLinuxOnlyField(name, value):
			c.errorf(field, linuxOnly)
		case c.windows && isLinuxPath(value):
			c.errorf(field, linuxPath)
		// Taints reach kubelet as a flag, which every version has.
		case c.before(since) && name != fieldTaints:
			c.errorf(field, "kubelet %s would ignore this field, which came in 1.%d or later: "+
				"remove it, use its flag, or upgrade kubelet", c.version, since)
		}
	}
}

func (c *checker) checkGates() {
	inFlag, err := parseGates(c.flags[flagFeatureGates])
	if err != nil {
		c.errorf(c.flagField(flagFeatureGates), "%v", err)
	}
	for _, name := range sortedKeys(inFlag) {
		c.checkGate(c.flagField(flagFeatureGates), name, inFlag[name])
	}
	inFile := c.fields.gates()
	for _, name := range sortedKeys(inFile) {
		c.checkGate(configField.Child(fieldGates, name), name, inFile[name])
	}
}

func (c *checker) checkGate(field config.Field, name string, on bool) {
	known, ok := knownGates()[name]
	version := Version{Minor: oldestMinor}
	if c.version != nil {
		version = *c.version
	}
	switch {
	case !ok && !c.from(newestMinor+1):
		c.warnf(field, "feature gate %s is not one that the agent knows, and kubelet exits on a gate that it lacks%s",
			name, didYouMean(name, slices.Collect(maps.Keys(knownGates())), ""))
	case known.contradicts(version, on):
		c.errorf(field, "feature gate %s is always %t from kubelet 1.%d on: remove it",
			name, known.lockedTo, known.lockedFrom)
	case known.removed(version):
		c.warnf(field, "kubelet has no feature gate %s from 1.%d on, so it is dropped: remove it", name, known.gone)
	case c.before(known.since):
		c.errorf(field, "kubelet %s does not have feature gate %s yet: remove it or upgrade kubelet", c.version, name)
	}
}

func (c *checker) checkProvider() {
	field := c.flagField(flagCloudProvider)
	switch provider := c.flags.provider(); provider {
	case "":
	case providerExternal:
		if c.windows && c.before(18) {
			c.errorf(field, "the external cloud provider needs kubelet 1.18 or later on Windows, not %s: "+
				"upgrade kubelet, or set --cloud-provider to azure", c.version)
		}
	case providerInTree:
		if c.from(30) {
			c.errorf(field, "kubelet %s has no built-in Azure provider, which went in 1.30: "+
				"set --cloud-provider to external, and run cloud-controller-manager and cloud-node-manager", c.version)
		} else if effectiveGates(c.flags, c.fields)[gateNoProviders] {
			c.errorf(field, "feature gate %s=true switches the built-in Azure provider off: "+
				"remove the gate, or set --cloud-provider to external", gateNoProviders)
		}
	default:
		c.errorf(field, `%q is not a provider for Azure: use external, azure (before 1.30) or ""`, provider)
	}
}

func (c *checker) checkHealthz() {
	if c.cfg.Kubelet.WaitFor == config.WaitHealthy && healthzURL(c.flags, c.fields) == "" {
		c.errorf(config.Field{"kubelet", "waitFor"},
			"kubelet's health endpoint is switched off: give it a port, or wait for started, registered or ready")
	}
}

// didYouMean ends a message with the near match, or else with the fallback.
func didYouMean(word string, known []string, fallback string) string {
	if match := config.Suggest(word, known); match != "" {
		return "; did you mean " + match + "?"
	}
	return fallback
}
