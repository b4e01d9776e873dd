package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/command"
	"azure-node-agent/steps/runtime/cri"
	"azure-node-agent/steps/runtime/localdisks"
	"azure-node-agent/steps/step"
)

const (
	// containerGrace is for what no drain has ended: DaemonSets' pods and static ones.
	containerGrace = 10 * time.Second
	// A network plugin may wait for its own pod, which has just been stopped.
	removalTimeout = time.Minute
)

// Reset returns the steps that follow the one that stops kubelet. They delete no file of a pod's.
func Reset(node host.View, stopped string) []resource.Step {
	installed, _ := facts.Installed(node)
	r := &reset{node: node, installed: installed}
	return []resource.Step{
		{Name: "stop-pods", Summary: "Stop the pods' containers", Needs: []string{stopped}, Plan: r.planStopPods},
		{Name: "unmount", Summary: "Unmount the pods' volumes", Needs: []string{"stop-pods"}, Plan: r.planUnmount},
		// Under its usual name it prunes its own files, so that containerd starts again without them.
		{Name: stepLocalDisks, Summary: "Unmount the local disks", Needs: []string{"unmount"}, Plan: r.planRelease},
		{
			Name: "start-containerd", Summary: "Start containerd again, on the OS disk",
			Needs: []string{stepLocalDisks}, Plan: r.planStartAgain,
		},
	}
}

type reset struct {
	node      host.View
	installed facts.Given
	// Each of these is set by one step, for the next.
	networkFailure  error
	stopsContainerd bool
}

func (r *reset) planStopPods(ctx context.Context) (resource.Plan, error) {
	if !r.node.Live() {
		return resource.Skip("a folder has no pods"), nil
	}
	endpoint := cmp.Or(r.installed.OtherRuntime(), r.node.Paths.ContainerdEndpoint)
	socket := strings.TrimPrefix(endpoint, "unix://")
	client := cri.Client{Dial: func(ctx context.Context) (net.Conn, error) { return r.node.Dial(ctx, "unix", socket) }}
	list, stop := client.Sandboxes, func(ctx context.Context) error { return r.stopPods(ctx, client) }
	if r.installed.IsWindows() {
		list, stop = r.withCrictl(endpoint)
	}
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	sandboxes, err := list(asking)
	switch {
	case err != nil:
		plan := resource.Skip("the runtime does not answer")
		if now, _ := localdisks.Look(r.node); r.installed.IsWindows() || now.InUse(nil) {
			plan.Warn("any containers run on until a reboot, since the runtime cannot be asked to stop them: %v", err)
		}
		return plan, nil
	case len(sandboxes) == 0:
		return resource.Skip("there are no pods"), nil
	}
	return resource.Want(resource.Action{Name: "stop " + counted(len(sandboxes), "pod"), Run: stop}), nil
}

func (r *reset) stopPods(ctx context.Context, client cri.Client) error {
	containers, listErr := client.RunningContainers(ctx)
	stopErr := client.StopContainers(ctx, containers, containerGrace)
	removing, cancel := context.WithTimeout(ctx, removalTimeout)
	defer cancel()
	sandboxes, err := client.Sandboxes(removing)
	r.networkFailure = cmp.Or(err, client.RemoveSandboxes(removing, sandboxes))
	if containers, err = client.RunningContainers(ctx); err == nil && len(containers) > 0 {
		err = cmp.Or(listErr, stopErr, errors.New("something starts them again"))
	}
	if err != nil {
		return fault.New(fault.Runtime, "cannot stop the pods' containers: %w", err).Fix("reboot, and reset again")
	}
	return nil
}

// withCrictl is for Windows, where the runtime listens on a named pipe.
func (r *reset) withCrictl(endpoint string) (func(context.Context) ([]string, error), func(context.Context) error) {
	crictl := func(ctx context.Context, args ...string) (string, error) {
		program := r.node.FindProgram("crictl", `C:\k\`, `C:\Program Files\containerd\`)
		if program == "" {
			return "", errors.New("there is no crictl")
		}
		return command.Run(ctx, 2*removalTimeout, append([]string{program, "--runtime-endpoint", endpoint}, args...))
	}
	list := func(ctx context.Context) ([]string, error) {
		ids, err := crictl(ctx, "pods", "--quiet")
		return strings.Fields(ids), err
	}
	return list, func(ctx context.Context) error {
		_, err := crictl(ctx, "rmp", "--all", "--force")
		return fault.Default(fault.Runtime, err)
	}
}

func (r *reset) planUnmount(context.Context) (resource.Plan, error) {
	now, err := localdisks.Look(r.node)
	dir := cmp.Or(r.installed.Config.Kubelet.Flags["--root-dir"], host.KubeletDir)
	plan := resource.Skip("no volume is mounted")
	if volumes := now.Volumes(dir); len(volumes) > 0 {
		plan = resource.Want(resource.Action{
			Name: "unmount " + counted(len(volumes), "volume"),
			Run:  func(ctx context.Context) error { return localdisks.UnmountVolumes(ctx, dir) },
		})
	}
	if r.networkFailure != nil {
		plan.Warn("a stopped pod's network is left until a reboot: %v", r.networkFailure)
	}
	return plan, err
}

func (r *reset) planRelease(ctx context.Context) (plan resource.Plan, _ error) {
	now, err := localdisks.Look(r.node)
	if !r.node.Wrote(r.node.ServiceDefinition(disksService)) && !now.HasMounts() && !localdisks.IsRecorded(r.node) {
		return resource.Skip("no local disk is in use"), err
	}
	containerd, _ := r.node.Services.Status(ctx, step.ContainerdService)
	r.stopsContainerd = containerd.Running
	plan.Add(
		resource.Service{Name: step.ContainerdService, State: resource.Stopped},
		resource.Service{Name: disksService, State: resource.Stopped},
		resource.Action{Name: "unmount the local disks", Run: func(context.Context) error { return localdisks.Release() }},
	)
	return plan, err
}

func (r *reset) planStartAgain(context.Context) (resource.Plan, error) {
	if !r.stopsContainerd {
		return resource.Skip("it was not stopped"), nil
	}
	return resource.Want(resource.Service{Name: step.ContainerdService}), nil
}

func counted(count int, thing string) string {
	if count != 1 {
		thing += "s"
	}
	return fmt.Sprint(count, " ", thing)
}
