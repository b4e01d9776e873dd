package steps

import (
	"bytes"
	"context"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

func identityStep() step {
	return step{
		name:    "identity",
		summary: "Remove the old node's identity if this disk came from another VM",
		needs:   []string{stepMetadata},
		before:  []string{stepPreflight},
		plan:    planIdentity,
	}
}

func planIdentity(_ context.Context, in *inputs) (resource.Plan, error) {
	if !in.Host.FromAnotherVM() {
		return resource.Skip("the disk is not from another VM"), nil
	}
	plan := resource.Plan{Reason: "the disk is from another VM", NewMachine: true}
	// Stopped, or its next retry could come between the new guard and the new files.
	plan.Add(resource.Service{Name: kubeletService, State: resource.Stopped})
	plan.Add(nodeIdentity(in.Host)...)
	if path := in.paths.PodKubeconfig; path != "" && in.Config.Discovery != nil {
		// It holds a copy of the old certificate.
		plan.Add(resource.File{Path: path, Absent: true, Amends: true})
	}
	return plan, nil
}

// nodeIdentity asks for the removal of what kubelet got for itself.
func nodeIdentity(node host.View) (removals []resource.Resource) {
	var paths []string
	for _, path := range []string{node.Paths.JoinedKubeconfig, node.Paths.BootstrapKubeconfig} {
		// One that the agent manages goes or changes in the usual way; the operator's stays.
		content, _ := node.Files.ReadFile(path)
		if !node.Wrote(path) && (path != node.Paths.JoinedKubeconfig || bytes.Contains(content, []byte(kubeletPEM))) {
			paths = append(paths, path)
		}
	}
	for dirs := []string{node.Paths.KubeletCertDir}; len(dirs) > 0; dirs = dirs[1:] {
		names, _ := node.Files.ReadDir(dirs[0])
		for _, name := range names {
			path := node.Join(dirs[0], name)
			if info, _ := node.Files.Stat(path); info.IsDir && info.Link == "" {
				dirs = append(dirs, path)
			} else if !info.IsDir {
				paths = append(paths, path)
			}
		}
	}
	for _, path := range paths {
		removals = append(removals, resource.File{Path: path, Absent: true, Amends: true})
	}
	return removals
}
