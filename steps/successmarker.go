package steps

import (
	"context"

	"azure-node-agent/agent/resource"
)

func successMarkerStep() step {
	return step{
		name:    "success-marker",
		summary: "Write the file that tells Cluster API that the node has joined",
		needs:   []string{stepKubelet, stepTLSBootstrap},
		plan:    planSuccessMarker,
	}
}

func planSuccessMarker(_ context.Context, in *inputs) (resource.Plan, error) {
	if in.Config.SuccessMarker == "" {
		return resource.Skip("successMarker is not set"), nil
	}
	return resource.Want(resource.File{Path: in.Host.Join(in.Config.SuccessMarker), Content: []byte("success\n"), Mode: 0o644}), nil
}
