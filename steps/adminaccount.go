package steps

import (
	"context"

	"azure-node-agent/agent/resource"
)

func adminAccountStep() step {
	return step{
		name:    "admin-account",
		summary: "Keep the administrator's account and password from expiring",
		needs:   []string{stepPreflight},
		// Both lock the user database.
		before: []string{stepDocker},
		plan:   onLinux(planAdminAccount),
	}
}

func planAdminAccount(_ context.Context, in *inputs) (resource.Plan, error) {
	if in.Config.Host.AdminUser == "" {
		return resource.Skip("host.adminUser is not set"), nil
	}
	return resource.Want(resource.User{Name: in.Config.Host.AdminUser, NeverExpires: true}), nil
}
