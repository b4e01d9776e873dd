package steps

import "azure-node-agent/steps/internal/kubelet"

// kubeletSetup gathers what the steps tell kubelet. Its maps are never nil.
type kubeletSetup struct {
	kubelet.Input
	// env is readable by every user: no secrets.
	env map[string]string
	// needs are the services to start before kubelet.
	needs []string
}
