package kubeletconfig

import (
	"strconv"
	"strings"

	"azure-node-agent/agent/config"
)

// checker gathers the findings about one config.
type checker struct {
	options
	cfg *config.NodeConfig
	// version is the oldest supported one unless it is known: what that has lost, every kubelet has.
	version        Version
	known, windows bool
	findings       config.Findings
	// hasBadPatch keeps a fault from being told twice, of the file and of its value.
	hasBadPatch bool
}

// Validate checks labels, taints, flags, config fields, their values and feature gates. With a nil
// version it reports only what holds for every supported kubelet.
func Validate(cfg *config.NodeConfig, version *Version, windows bool) config.Findings {
	c := &checker{options: optionsOf(cfg), cfg: cfg, version: Version{Minor: oldestMinor}, windows: windows}
	var err error
	if c.fields, err = newDocument(cfg.Kubelet.Config); err != nil {
		c.errorf(configField, "%v", err)
	}
	c.checkVersion(version)
	c.checkLabels()
	c.checkTaints(cfg.Node.Taints, config.Field{"node", "taints"}.Index)
	c.checkTaints(splitList(c.flags[flagTaints]), func(int) config.Field { return c.flagField(flagTaints) })
	c.checkTaints(c.fields.taints(), configField.Child(fieldTaints).Index)
	c.checkFlags()
	c.checkFields()
	c.checkDrives()
	c.checkPatches()
	c.checkGates()
	c.checkProvider()
	// What follows is about the settings that reach kubelet.
	c.options = Layered(cfg).options
	c.dropRemovedFlags(c.version)
	c.checkValues()
	c.keepDefaultThresholds(c.version, windows)
	if !windows && !c.before(gracefulShutdownFrom) {
		c.shutDownGracefully(cfg.Kubelet.Config)
	}
	c.checkRelations(cfg.Discovery != nil)
	if cfg.Kubelet.WaitFor == config.WaitHealthy && c.healthzURL() == "" {
		c.errorf(config.Field{"kubelet", "waitFor"},
			"kubelet's health endpoint is switched off: give it a port, or wait for started, registered or ready")
	}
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

// before is false while the version is not known.
func (c *checker) before(minor int) bool { return c.known && !c.version.AtLeast(minor) }

// checkVersion settles the version that the other checks go by.
func (c *checker) checkVersion(version *Version) {
	field := config.Field{"kubelet", "version"}
	if text := c.cfg.Kubelet.Version; text != "" && version == nil {
		stated, err := ParseVersion(text)
		if err != nil {
			c.findings = append(c.findings, c.cfg.Errorf(field, "%v", err))
			return
		}
		version = &stated
	}
	if version != nil && version.AtLeast(oldestMinor) {
		c.version, c.known = *version, true
	} else if version != nil {
		c.errorf(field, "kubelet %s is too old: use 1.%d or later", version, oldestMinor)
	}
	if c.version.Minor > newestMinor {
		c.warnf(field, "kubelet %s is newer than 1.%d, the newest that this agent knows; "+
			"settings that the agent does not know are passed on", c.version, newestMinor)
	}
}

func (c *checker) checkLabels() {
	for _, item := range splitList(c.flags[flagLabels]) {
		if !strings.Contains(item, "=") {
			c.errorf(c.flagField(flagLabels), "label %q has no '=': write key=value, or key= for an empty value", item)
		}
	}
	inFlag := splitPairs(c.flags[flagLabels])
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

func (c *checker) checkTaints(texts []string, field func(int) config.Field) {
	bySlot := map[string]string{}
	for i, text := range texts {
		switch taint, slot, err := parseTaint(text); {
		case c.cfg.Undecodable(field(i)):
		case err != nil:
			c.errorf(field(i), "%v", err)
		case bySlot[slot] != "" && bySlot[slot] != taint:
			c.errorf(field(i), "taints %s and %s have the same key and effect, which the API server refuses: keep one",
				bySlot[slot], taint)
		default:
			bySlot[slot] = taint
		}
	}
}

func (c *checker) checkFields() {
	for _, name := range sortedKeys(c.fields) {
		field, value := configField.Child(name), c.fields[name]
		since := laterFields()[name].since
		switch notOnWindows := whyNotOnWindows(name, value); {
		case value == nil:
		case name == "apiVersion" && value != configAPIVersion:
			c.errorf(field, "must be %s, or left out", configAPIVersion)
		case name == "kind" && value != configKind:
			c.errorf(field, "must be %s, or left out", configKind)
		case name == "runOnce" && value == true:
			c.errorf(field, exitsAtOnce)
		case c.windows && notOnWindows != "":
			c.errorf(field, "%s", notOnWindows)
		case c.before(since) && !agentHandles(name):
			c.errorf(field, "kubelet %s would ignore this field, which came in 1.%d or later: "+
				"remove it, use its flag, or upgrade kubelet", c.version, since)
		}
	}
}

func (c *checker) checkGates() {
	field, inFlag := c.flagField(flagFeatureGates), splitPairs(c.flags[flagFeatureGates])
	for _, item := range splitList(c.flags[flagFeatureGates]) {
		_, value, _ := strings.Cut(item, "=")
		if _, err := strconv.ParseBool(strings.TrimSpace(value)); err != nil {
			c.errorf(field, "%q is not a feature gate setting: write Name=true or Name=false", item)
		}
	}
	for _, name := range sortedKeys(inFlag) {
		if on, err := strconv.ParseBool(inFlag[name]); err == nil {
			c.checkGate(field, name, on)
		}
	}
	inFile := c.fields.section(fieldGates)
	for _, name := range sortedKeys(inFile) {
		if on, ok := inFile[name].(bool); ok {
			c.checkGate(configField.Child(fieldGates, name), name, on)
		}
	}
}

func (c *checker) checkGate(field config.Field, name string, on bool) {
	switch known, ok := knownGates()[name]; {
	case !ok && c.version.Minor <= newestMinor:
		c.warnf(field, "feature gate %s is not one that the agent knows, and kubelet exits on a gate that it lacks%s",
			name, didYouMean(name, sortedKeys(knownGates()), ""))
	case known.contradicts(c.version, on):
		c.errorf(field, "feature gate %s is always %t from kubelet 1.%d on: remove it",
			name, known.lockedTo, known.lockedFrom)
	case known.removed(c.version):
		c.warnf(field, "kubelet has no feature gate %s from 1.%d on, so it is dropped: remove it", name, known.gone)
	case c.before(known.since):
		c.errorf(field, "kubelet %s does not have feature gate %s yet: remove it or upgrade kubelet", c.version, name)
	}
}

func (c *checker) checkProvider() {
	field := c.flagField(flagCloudProvider)
	switch provider := c.flags.provider(); {
	case provider == providerExternal && c.windows && c.before(18):
		c.errorf(field, "the external cloud provider needs kubelet 1.18 or later on Windows, not %s: "+
			"upgrade kubelet, or set --cloud-provider to azure", c.version)
	case provider == providerInTree && c.version.AtLeast(30):
		c.errorf(field, "kubelet %s has no built-in Azure provider, which went in 1.30: "+
			"set --cloud-provider to external, and run cloud-controller-manager and cloud-node-manager", c.version)
	case provider == providerInTree && isTrue(c.gate(gateNoProviders)):
		c.errorf(field, "feature gate %s=true switches the built-in Azure provider off: "+
			"remove the gate, or set --cloud-provider to external", gateNoProviders)
	case provider != "" && provider != providerExternal && provider != providerInTree:
		c.errorf(field, `%q is not a provider for Azure: use external, azure (before 1.30) or ""`, provider)
	}
}

// didYouMean ends a message with the near match, or else with the fallback.
func didYouMean(word string, known []string, fallback string) string {
	if match := config.Suggest(word, known); match != "" {
		return "; did you mean " + match + "?"
	}
	return fallback
}
