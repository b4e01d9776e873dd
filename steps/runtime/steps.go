// Package runtime holds the steps for the container runtime and the pod network.
package runtime

import (
	"context"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/secret"
	"azure-node-agent/steps/facts"
)

// Facts are all that these steps may ask, beyond the config and the host.
type Facts interface {
	PEM(ctx context.Context, value config.Value, field ...string) ([]byte, error)
	Secret(ctx context.Context, value config.Value, field ...string) (secret.Text, error)
}

// Steps declares the steps of one run.
type Steps struct {
	facts.Given
	Facts

	containerd facts.Once[containerdSetup]
}
