package system

import (
	"context"

	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

func (s *Steps) RPC() step.Step {
	return step.Step{
		Name:    "rpc",
		Summary: "Run rpcbind and rpc-statd for NFS volumes",
		Needs:   []string{step.Files},
		Before:  []string{step.Kubelet},
		Only:    step.OnLinux,
		Plan:    s.planRPC,
	}
}

func (s *Steps) planRPC(_ context.Context) (resource.Plan, error) {
	if !s.Config.Host.RPC {
		return resource.Skip("host.rpc is not set"), nil
	}
	units := s.installedUnits("rpcbind.service", "rpc-statd.service")
	if len(units) == 0 {
		return resource.Skip("the image has neither rpcbind nor rpc-statd"), nil
	}
	return runUnits(units), nil
}
