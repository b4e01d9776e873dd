package kubeletconfig

// defaultThresholds are kubelet's own, which it drops as soon as one threshold is set.
func defaultThresholds(version Version, windows bool) map[string]string {
	thresholds := map[string]string{"memory.available": "100Mi", "nodefs.available": "10%", "imagefs.available": "15%"}
	if !windows {
		thresholds["nodefs.inodesFree"] = "5%"
	}
	if !windows && version.AtLeast(30) {
		thresholds["imagefs.inodesFree"] = "5%"
	}
	if windows && version.AtLeast(31) {
		thresholds["memory.available"] = "500Mi"
	}
	return thresholds
}

// keepDefaultThresholds does what mergeDefaultEvictionSettings does, which only the config file of
// kubelet 1.33 and later has. An empty list still switches eviction off.
func (o options) keepDefaultThresholds(version Version, windows bool) {
	stated := o.entries(fieldEvictionHard)
	if len(stated) == 0 || isFalse(o.Value(fieldMergeEviction)) {
		return
	}
	defaults, flag := defaultThresholds(version, windows), flagOf(fieldEvictionHard)
	for _, signal := range sortedKeys(defaults) {
		switch _, isStated := stated[signal]; {
		case isStated:
		case o.flags.has(flag):
			o.flags[flag] += "," + signal + "<" + defaults[signal]
		default:
			o.fields.overlay(document{fieldEvictionHard: map[string]any{signal: defaults[signal]}})
		}
	}
}
