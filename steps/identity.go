package steps

import (
	"bytes"
	"context"
	"regexp"
	"slices"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

// The guard records which VM the node's files are for, and keeps kubelet from starting on another.
// It needs neither the agent nor the network, so it holds on a captured image's first boot.
const identityGuard = host.UnitDir + "/kubelet.service.d/80-azure-node-agent-identity.conf"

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
	if !FromAnotherVM(in.Host) {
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
		if !node.Wrote(path) && (path != node.Paths.JoinedKubeconfig || bytes.Contains(content, []byte("kubelet-client-current.pem"))) {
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

func identityGuardStep() step {
	return step{
		name:    "identity-guard",
		summary: "Let kubelet start on this VM only",
		needs:   []string{stepKubeletConfig, "serving-certificate", "kubeconfig"},
		before:  []string{stepKubelet},
		plan:    planIdentityGuard,
	}
}

func planIdentityGuard(_ context.Context, in *inputs) (resource.Plan, error) {
	if in.Host.OS == host.Windows {
		return in.planIdentityService(), nil
	}
	id := machineID(in.Host)
	switch {
	case in.Config.Kubelet.Unmanaged:
		return resource.Skip("kubelet.unmanaged is set"), nil
	case !uuidPattern.MatchString(id):
		plan := resource.Skip("the firmware gives no machine ID")
		plan.Add(resource.File{Path: identityGuard, Keep: true})
		return plan, nil
	}
	// Kernels disagree on the byte order of the first three groups, and an upgrade is no new VM.
	spellings := []string{id, id[6:8] + id[4:6] + id[2:4] + id[:2] + "-" + id[11:13] + id[9:11] + "-" + id[16:18] + id[14:16] + id[18:]}
	slices.Sort(spellings)
	return resource.Want(settingsFile(identityGuard,
		"# On a copy of this disk, kubelet waits here until the agent has given the new VM its own identity.",
		"[Service]",
		"ExecStartPre=/bin/grep -qiFx -e "+spellings[0]+" -e "+spellings[1]+" /sys/class/dmi/id/product_uuid",
	)), nil
}

var uuidPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
