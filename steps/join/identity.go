package join

import (
	"bytes"
	"context"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/step"
)

func (s *Steps) Identity() step.Step {
	return step.Step{
		Name:    "identity",
		Summary: "Remove the old node's identity if this disk came from another VM",
		Needs:   []string{step.Metadata},
		Before:  []string{step.Preflight},
		Plan:    s.planIdentity,
	}
}

func (s *Steps) planIdentity(_ context.Context) (resource.Plan, error) {
	if !s.Host.FromAnotherVM() {
		return resource.Skip("the disk is not from another VM"), nil
	}
	plan := resource.Plan{Reason: "the disk is from another VM", NewMachine: true}
	// Stopped, or its next retry could come between the new guard and the new files.
	plan.Add(resource.Service{Name: step.KubeletService, State: resource.Stopped})
	plan.Add(IdentityRemovals(s.Host)...)
	if path := s.Paths.PodKubeconfig; path != "" && s.Config.Discovery != nil {
		// It holds a copy of the old certificate.
		plan.Add(resource.File{Path: path, Absent: true, Amends: true})
	}
	if path := s.Host.KubeadmKubeconfig(); s.isOwnKubeconfig(path) {
		plan.Add(resource.File{Path: path, Absent: true, Amends: true})
	}
	return plan, nil
}

// IdentityRemovals asks for the removal of what kubelet got for itself.
func IdentityRemovals(node host.View) (removals []resource.Resource) {
	remove := func(path string) { removals = append(removals, resource.File{Path: path, Absent: true, Amends: true}) }
	for _, path := range []string{node.Paths.JoinedKubeconfig, node.Paths.BootstrapKubeconfig} {
		// One that the agent manages goes or changes in the usual way; the operator's stays.
		content, _ := node.Files.ReadFile(path)
		if !node.Wrote(path) && (path != node.Paths.JoinedKubeconfig || bytes.Contains(content, []byte(facts.KubeletPEM))) {
			remove(path)
		}
	}
	for dirs := []string{node.Paths.KubeletCertDir}; len(dirs) > 0; dirs = dirs[1:] {
		names, _ := node.Files.ReadDir(dirs[0])
		for _, name := range names {
			path := node.Join(dirs[0], name)
			if info, _ := node.Files.Stat(path); info.IsDir && info.Link == "" {
				dirs = append(dirs, path)
			} else if !info.IsDir {
				remove(path)
			}
		}
	}
	return removals
}
