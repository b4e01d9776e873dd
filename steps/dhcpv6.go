package steps

import (
	"context"

	"azure-node-agent/agent/resource"
)

func dhcpv6Step() step {
	return step{
		name:    "dhcpv6",
		summary: "Run the image's DHCPv6 unit",
		needs:   []string{stepKernel},
		before:  []string{stepKubelet},
		plan:    onLinux(planDHCPv6),
	}
}

func planDHCPv6(_ context.Context, in *inputs) (resource.Plan, error) {
	if !in.Config.Network.DHCPv6 {
		return resource.Skip("network.dhcpv6 is not set"), nil
	}
	units := in.installedUnits("dhcpv6.service")
	if len(units) == 0 {
		return resource.Skip("there is no dhcpv6 unit, so the image's own network config must ask for the address"), nil
	}
	return runUnits(units), nil
}
