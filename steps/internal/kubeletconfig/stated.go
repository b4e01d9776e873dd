package kubeletconfig

import "azure-node-agent/agent/config"

// Stated returns a setting that the user gave as a flag or as a config field, and where. The flag
// wins, as it does in kubelet. The place is nil if there is neither.
func Stated(cfg *config.NodeConfig, flag, field string) (string, config.Field) {
	if value, ok := newFlagSet(cfg.Kubelet.Flags)[flag]; ok {
		return value, config.Field{"kubelet", "flags", "--" + flag}
	}
	if value, ok := document(cfg.Kubelet.Config).text(field); ok {
		return value, config.Field{"kubelet", "config", field}
	}
	return "", nil
}
