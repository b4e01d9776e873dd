package system

import (
	"context"

	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

func (s *Steps) AdminAccount() step.Step {
	return step.Step{
		Name:    "admin-account",
		Summary: "Keep the administrator's account and password from expiring",
		Needs:   []string{step.Preflight},
		// Both lock the user database.
		Before: []string{step.Docker},
		Only:   step.OnLinux,
		Plan:   s.planAdminAccount,
	}
}

func (s *Steps) planAdminAccount(_ context.Context) (resource.Plan, error) {
	if s.Config.Host.AdminUser == "" {
		return resource.Skip("host.adminUser is not set"), nil
	}
	return resource.Want(resource.User{Name: s.Config.Host.AdminUser, NeverExpires: true}), nil
}
