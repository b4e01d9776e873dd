package controlplane

import (
	"context"

	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

func (s *Steps) KMS() step.Step {
	return step.Step{
		Name:    "kms",
		Summary: "Start the KMS plugin that the API server encrypts Secrets with",
		Needs:   []string{step.Files, step.AzureJSON, step.Containerd},
		Before:  []string{step.Kubelet},
		Only:    step.OnControlPlane,
		Plan: func(context.Context) (resource.Plan, error) {
			name := s.Config.ControlPlane.KMSService
			if name == "" {
				return resource.Skip("controlPlane.kmsService is not set"), nil
			}
			return resource.Want(resource.Service{Name: name}), nil
		},
	}
}
