package steps

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"azure-node-agent/agent/resource"
)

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
