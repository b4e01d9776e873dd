package steps

import (
	"context"
	"strings"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/resource"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/internal/kubelet"
)

func nodeManagerStep() step {
	return step{
		name:    "node-manager",
		summary: "Give cloud-node-manager on Windows a kubeconfig that needs no other file",
		needs:   []string{stepTLSBootstrap},
		plan:    planNodeManager,
	}
}

func planNodeManager(ctx context.Context, in *inputs) (plan resource.Plan, err error) {
	switch {
	case in.paths.PodKubeconfig == "":
		return resource.Skip("only Windows nodes need it"), nil
	case in.Config.Discovery == nil:
		plan = resource.Skip("it shares kubelet's, %s", in.paths.PodKubeconfig)
	default:
		if plan, err = planPodKubeconfig(ctx, in); err != nil {
			return plan, err
		}
	}
	if in.nodeManagerAwaitsReady(ctx) {
		plan.Add(resource.Check{Name: "kubelet is ready", Run: in.awaitReady})
	}
	if kubelet.UsesExternalProvider(in.Config.Kubelet.Flags) {
		err = warnOfNodeManager(ctx, in, &plan)
	}
	return plan, err
}

// nodeManagerAwaitsReady reports whether the wait for Ready moves here from the kubelet step. It does
// in a join: the pod network may need cloud-node-manager, which needs the copy that follows kubelet.
func (in *inputs) nodeManagerAwaitsReady(ctx context.Context) bool {
	// Both steps get one answer, though the token goes between them.
	moves, _ := fact(ctx, in, "node-manager awaits ready", func(context.Context) (bool, error) {
		return in.Config.Kubelet.WaitFor == config.WaitReady && in.Config.Discovery != nil && in.paths.PodKubeconfig != "" &&
			(!in.Host.Exists(in.paths.PodKubeconfig) || in.Host.Exists(in.paths.BootstrapKubeconfig)), nil
	})
	return moves
}

func (in *inputs) awaitReady(ctx context.Context) error {
	node, err := in.node(ctx)
	if err != nil {
		return err
	}
	return kubeletWait{in: in, node: node.name, goal: config.WaitReady, planned: time.Now()}.run(ctx)
}

// planPodKubeconfig copies the certificate that kubelet has now, so each run follows a rotation.
// Kubelet's own kubeconfig will not do for a pod: it names a link to another file. Nor may kubelet
// be given the copy: once that had expired it would not start, whatever it had rotated to since.
func planPodKubeconfig(ctx context.Context, in *inputs) (resource.Plan, error) {
	node, err := in.node(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	identity, err := in.kubeletIdentity()
	if err != nil {
		return resource.Plan{}, err
	}
	if flaw := identity.Check(node.name, time.Now()); flaw != nil {
		return resource.Skip("%s follows the TLS bootstrap: %v", in.paths.PodKubeconfig, flaw), nil
	}
	found, err := in.cluster(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	file, err := in.podKubeconfig(found, identity.PEM)
	plan := resource.Want(file)
	plan.Reason = "a copy of kubelet's current certificate"
	return plan, err
}

// warnOfNodeManager names what would keep cloud-node-manager from taking the node's taint off.
func warnOfNodeManager(ctx context.Context, in *inputs, plan *resource.Plan) error {
	node, err := in.node(ctx)
	if err != nil {
		return err
	}
	if computer := strings.ToLower(node.vm.ComputerName); computer != "" && computer != node.name {
		plan.Warn("the node is named %s, but Azure's cloud provider looks a VM up by its computer name, %s; leave node.name out", node.name, computer)
	}
	ipv4, ipv6 := node.vm.PrimaryAddresses(nil)
	for _, ip := range node.ips {
		if (ipv4.IsValid() || ipv6.IsValid()) && ip != ipv4 && ip != ipv6 {
			plan.Warn("cloud-node-manager will not initialise a node at %s, which is not the primary NIC's first address; leave node.ips out", ip)
		}
	}
	write := in.Config.CloudProvider.Write
	if write == config.WriteWithoutCredentials || write == config.WriteNever && !in.keepsOwnAzureJSON() {
		if cloud, err := in.cloud(ctx); err == nil && cloud.Name == metadata.StackHubCloud {
			plan.Warn("on Azure Stack Hub cloud-node-manager needs the credentials in %s, but cloudProvider.write is %s", in.paths.CloudConfig, write)
		}
	}
	return nil
}
