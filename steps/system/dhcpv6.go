package system

import (
	"context"

	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

func (s *Steps) DHCPv6() step.Step {
	return step.Step{
		Name:    "dhcpv6",
		Summary: "Run the image's DHCPv6 unit",
		Needs:   []string{step.Kernel},
		Before:  []string{step.Kubelet},
		Only:    step.OnLinux,
		Plan:    s.planDHCPv6,
	}
}

func (s *Steps) planDHCPv6(_ context.Context) (resource.Plan, error) {
	if !s.Config.Network.DHCPv6 {
		return resource.Skip("network.dhcpv6 is not set"), nil
	}
	units := s.installedUnits("dhcpv6.service")
	if len(units) == 0 {
		return resource.Skip("there is no dhcpv6 unit, so the image's own network config must ask for the address"), nil
	}
	return runUnits(units), nil
}
