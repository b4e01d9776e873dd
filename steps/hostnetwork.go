package steps

import (
	"context"
	"fmt"
	"strconv"
	"strings"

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

func mtuStep() step {
	return step{
		name:    "mtu",
		summary: "Set eth0's MTU, now and at boot",
		needs:   []string{stepPreflight},
		before:  []string{stepKubelet},
		plan:    onLinux(planMTU),
	}
}

func planMTU(_ context.Context, in *inputs) (resource.Plan, error) {
	if in.Config.Network.MTU == 0 {
		return resource.Skip("network.mtu is not set"), nil
	}
	mtu := strconv.Itoa(in.Config.Network.MTU)
	rule := fmt.Sprintf(`ACTION=="add|move", SUBSYSTEM=="net", KERNEL=="eth0", ATTR{mtu}="%s"`, mtu)
	plan := resource.Want(settingsFile("/etc/udev/rules.d/99-azure-node-agent-mtu.rules", rule))
	if now, _ := in.Host.Files.ReadFile("/sys/class/net/eth0/mtu"); strings.TrimSpace(string(now)) != mtu {
		plan.Add(toolAction("set eth0's MTU to "+mtu, "ip", "link", "set", "dev", "eth0", "mtu", mtu))
	}
	return plan, nil
}
