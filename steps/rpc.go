package steps

import (
	"context"

	"azure-node-agent/agent/resource"
)

func rpcStep() step {
	return step{
		name:    "rpc",
		summary: "Run rpcbind and rpc-statd for NFS volumes",
		needs:   []string{stepFiles},
		before:  []string{stepKubelet},
		plan:    onLinux(planRPC),
	}
}

func planRPC(_ context.Context, in *inputs) (resource.Plan, error) {
	if !in.Config.Host.RPC {
		return resource.Skip("host.rpc is not set"), nil
	}
	units := in.installedUnits("rpcbind.service", "rpc-statd.service")
	if len(units) == 0 {
		return resource.Skip("the image has neither rpcbind nor rpc-statd"), nil
	}
	return runUnits(units), nil
}
