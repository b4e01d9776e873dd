package steps

import "azure-node-agent/agent/config"

func poolSteps(cfg *config.NodeConfig) []step {
	return append([]step{podNetworkStep(), monitorsStep()}, hookSteps(cfg)...)
}
