package join

import (
	"context"

	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

func (s *Steps) SuccessMarker() step.Step {
	return step.Step{
		Name:    step.SuccessMarker,
		Summary: "Write the file that tells Cluster API that the node has joined",
		Needs:   []string{step.Kubelet, step.TLSBootstrap},
		Plan:    s.planSuccessMarker,
	}
}

func (s *Steps) planSuccessMarker(_ context.Context) (resource.Plan, error) {
	if s.Config.SuccessMarker == "" {
		return resource.Skip("successMarker is not set"), nil
	}
	path := s.Host.Join(s.Config.SuccessMarker)
	return resource.Want(resource.File{Path: path, Content: []byte("success\n"), Mode: 0o644, MeansSuccess: true}), nil
}
