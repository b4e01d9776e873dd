package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
	"azure-node-agent/steps/system/trust"
)

const stepTrustedCAs = "trusted-cas"

func (s *Steps) TrustedCAs() step.Step {
	return step.Step{
		Name:    stepTrustedCAs,
		Summary: "Add the config's certificate authorities to the system's trust store",
		Needs:   []string{step.Preflight},
		Plan:    s.planTrustedCAs,
	}
}

// Refreshers has the trust store follow the step's files, at a rollback and a reset too.
func Refreshers(node host.View) map[string]resource.Action {
	store, _ := trust.Find(node)
	return map[string]resource.Action{stepTrustedCAs: store.Refresh()}
}

func (s *Steps) planTrustedCAs(ctx context.Context) (resource.Plan, error) {
	certificates, err := s.ExtraCAs(ctx)
	if err != nil || len(certificates) == 0 {
		return resource.Skip("trustedCAs is empty"), err
	}
	store, err := trust.Find(s.Host)
	if errors.Is(err, fs.ErrNotExist) {
		return resource.Plan{}, fault.New(fault.TrustedCAs, "the image has no Debian-, RHEL- or Flatcar-style trust store").
			Fix("install ca-certificates in the image")
	}
	plan := resource.Plan{Reason: fmt.Sprintf("%d in %s", len(certificates), cmp.Or(s.Paths.RootStore, store.Anchors))}
	for _, certificate := range certificates {
		file := store.Anchor(certificate)
		if s.Paths.RootStore == "" {
			// Where there is a store, programs ask it at each connection.
			file.Restarts = s.outboundServices()
		}
		plan.Add(file)
	}
	// A change of the files refreshes the store anyway.
	if store.IsStale(certificates) {
		plan.Add(store.Refresh())
	}
	return plan, nil
}
