package system

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

func (s *Steps) MTU() step.Step {
	return step.BeforeKubelet("mtu", "Set eth0's MTU, now and at boot", s.planMTU, step.Preflight).LinuxOnly()
}

func (s *Steps) planMTU(_ context.Context) (resource.Plan, error) {
	if s.Config.Network.MTU == 0 {
		return resource.Skip("network.mtu is not set"), nil
	}
	mtu := strconv.Itoa(s.Config.Network.MTU)
	rule := fmt.Sprintf(`ACTION=="add|move", SUBSYSTEM=="net", KERNEL=="eth0", ATTR{mtu}="%s"`, mtu)
	plan := resource.Want(step.SettingsFile("/etc/udev/rules.d/99-azure-node-agent-mtu.rules", rule))
	if now, _ := s.Host.Files.ReadFile("/sys/class/net/eth0/mtu"); strings.TrimSpace(string(now)) != mtu {
		plan.Add(step.ToolAction("set eth0's MTU to "+mtu, "ip", "link", "set", "dev", "eth0", "mtu", mtu))
	}
	return plan, nil
}
