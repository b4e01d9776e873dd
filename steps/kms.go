package steps

import (
	"context"

	"azure-node-agent/agent/resource"
)

func kmsStep() step {
	return step{
		name:    "kms",
		summary: "Start the KMS plugin that the API server encrypts Secrets with",
		needs:   []string{stepFiles, stepAzureJSON, stepContainerd},
		before:  []string{stepKubelet},
		plan: onControlPlane(func(_ context.Context, in *inputs) (resource.Plan, error) {
			name := in.Config.ControlPlane.KMSService
			if name == "" {
				return resource.Skip("controlPlane.kmsService is not set"), nil
			}
			return resource.Want(resource.Service{Name: name}), nil
		}),
	}
}
