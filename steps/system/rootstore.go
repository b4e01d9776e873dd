package system

import (
	"context"
	"crypto/x509"
	"fmt"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/host/rootstore"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/system/trust"
)

// planRootStore is for a system that keeps its CAs in a store. Programs ask it at each connection, so
// nothing restarts. The files are there to be reviewed.
func (s *Steps) planRootStore(certificates []*x509.Certificate) (resource.Plan, error) {
	plan := resource.Skip("trustedCAs is empty")
	if len(certificates) > 0 {
		plan = resource.Plan{Reason: fmt.Sprintf("%d in %s", len(certificates), s.Paths.RootStore)}
	}
	for _, certificate := range certificates {
		name, content := trust.Anchor(certificate)
		plan.Add(anchorFile(s.Host.Join(s.Paths.CertDir, "trusted-cas", name), content, certificate))
	}
	changes, err := RootStoreChanges(s.Host, certificates)
	plan.Add(changes...)
	return plan, err
}

// RootStoreChanges also takes out the authorities that the agent once added and are not wanted now.
func RootStoreChanges(node host.View, wanted []*x509.Certificate) ([]resource.Resource, error) {
	if node.Paths.RootStore == "" {
		return nil, nil
	}
	explain := func(err error) error {
		if err == nil {
			return nil
		}
		return fault.New(fault.TrustedCAs, "%s: %w", node.Paths.RootStore, err).Fix("run as an administrator")
	}
	if differs, err := node.RootsDiffer(wanted); err != nil || !differs {
		return nil, explain(err)
	}
	return []resource.Resource{resource.Action{
		Name: "update the machine's root certificates",
		Run:  func(context.Context) error { return explain(rootstore.Set(wanted)) },
	}}, nil
}
