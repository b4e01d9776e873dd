package steps

import "azure-node-agent/agent/config"

func poolSteps(*config.NodeConfig) []step { return nil }
