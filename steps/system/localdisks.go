package system

import (
	"context"

	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

func (s *Steps) LocalDisks() step.Step {
	return step.BeforeKubelet("local-disks", "Not built yet", func(context.Context) (resource.Plan, error) {
		return resource.Skip("not built yet"), nil
	}, step.Preflight).LinuxOnly()
}
