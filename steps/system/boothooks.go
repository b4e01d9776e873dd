package system

import (
	"fmt"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

// Order reports whether one step of the graph waits for another, directly or not.
type Order func(later, earlier string) bool

func bootUnitOf(hook config.Hook) string {
	return "azure-node-agent-" + step.HookPrefix + hook.Name + ".service"
}

// addBootUnit has systemd run the hook at each boot, in its place among the services. The daemon is no
// substitute: it may be off, its config may be broken, and kubelet does not wait for it.
func (s *Steps) addBootUnit(plan *resource.Plan, hook config.Hook, follows Order) error {
	own, unit := step.HookPrefix+hook.Name, bootUnitOf(hook)
	lines := []string{
		"[Unit]", "Description=Run the hook " + hook.Name, "Wants=network-online.target", "After=network-online.target",
	}
	place := func(otherStep, otherUnit string) {
		if follows(otherStep, own) {
			lines = append(lines, "Before="+otherUnit)
		} else if follows(own, otherStep) {
			lines = append(lines, "After="+otherUnit)
		}
	}
	// These steps start the service of the same name.
	for _, name := range []string{step.Containerd, step.Docker, "etcd", step.Kubelet} {
		place(name, name+".service")
	}
	for _, other := range s.Config.Hooks {
		if other.When == config.HookAtBoot {
			place(step.HookPrefix+other.Name, bootUnitOf(other))
		}
	}
	// The margin is for its secrets.
	deadline := hook.Timeout.Or(hookTimeout) + s.Config.KeyVault.Timeout.Or(5*time.Minute) + time.Minute
	binary, err := s.Host.AgentProgram()
	if err != nil {
		return fault.New(fault.Hook, "the hook could not run at the next boot: %w", err).
			Fix("install the agent where only root can write, such as /usr/bin")
	}
	lines = append(lines, "", "[Service]", "Type=oneshot", "RemainAfterExit=yes",
		fmt.Sprintf("ExecStart=%s boot-hook %s --timeout=%s", host.UnitArgument(binary), own, deadline))
	plan.Add(
		step.SettingsFile(host.UnitDir+"/"+unit, lines...),
		// A drop-in enables the unit without starting it now, and is pruned like any file.
		step.SettingsFile(host.UnitDir+"/multi-user.target.d/"+unit+".conf", "[Unit]", "Wants="+unit),
	)
	return nil
}
