package steps

import (
	"context"
	"crypto/x509"
	"fmt"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/trust"
)

// planRootStore is for a system that keeps its CAs in a store. Programs ask it at each connection, so
// nothing restarts. The files are there to be reviewed.
func planRootStore(in *inputs, certificates []*x509.Certificate) (resource.Plan, error) {
	plan := resource.Skip("trustedCAs is empty")
	if len(certificates) > 0 {
		plan = resource.Plan{Reason: fmt.Sprintf("%d in %s", len(certificates), in.paths.RootStore)}
	}
	for _, certificate := range certificates {
		name, content := trust.Anchor(certificate)
		plan.Add(anchorFile(in.Host.Join(in.paths.CertDir, "trusted-cas", name), content, certificate))
	}
	changes, err := rootStoreChanges(in.Host, certificates)
	plan.Add(changes...)
	return plan, err
}

// rootStoreChanges also takes out the authorities that the agent once added and are not wanted now.
func rootStoreChanges(node host.View, wanted []*x509.Certificate) ([]resource.Resource, error) {
	if node.Paths.RootStore == "" {
		return nil, nil
	}
	explain := func(err error) error {
		if err == nil {
			return nil
		}
		return fault.New(fault.TrustedCAs, "%s: %w", node.Paths.RootStore, err).Fix("run as an administrator")
	}
	differs := len(wanted) > 0
	if node.Live() {
		var err error
		if differs, err = trust.RootsDiffer(wanted); err != nil {
			return nil, explain(err)
		}
	}
	if !differs {
		return nil, nil
	}
	return []resource.Resource{resource.Action{
		Name: "update the machine's root certificates",
		Run:  func(context.Context) error { return explain(trust.SetRoots(wanted)) },
	}}, nil
}
