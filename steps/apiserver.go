package steps

import (
	"context"
	"net/netip"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
)

const stepAPIServer = "api-server"

func apiServerStep() step {
	return step{
		name:    stepAPIServer,
		summary: "Wait until the API server answers and knows this control-plane node",
		needs:   []string{stepKubelet},
		// The first reads from the API server, and the second would restart one that is still starting.
		before: []string{stepCloudSecret, stepMonitors},
		plan:   onControlPlane(planAPIServer),
	}
}

func planAPIServer(ctx context.Context, in *inputs) (resource.Plan, error) {
	if reason := in.whyNoAPI(); reason != "" {
		return resource.Skip("%s", reason), nil
	}
	node, err := in.node(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	settings, err := in.kubeletSettings(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	plan := resource.Want(resource.Check{Name: "the API server is ready", Run: in.awaitAPIServer})
	wait := kubeletWait{in: in, node: node.name, goal: in.Config.Kubelet.WaitFor, healthzURL: settings.HealthzURL}
	if wait.needsNode() && settings.RegistersNode && in.kubeletHasAPI() {
		plan.Add(resource.Check{Name: "kubelet is " + string(wait.goal), Run: func(ctx context.Context) error {
			wait.planned = time.Now()
			return wait.run(ctx)
		}})
	}
	return plan, nil
}

func (in *inputs) kubeletHasAPI() bool {
	return in.hasReadyCredentials() || in.Config.Kubelet.Unmanaged || in.Config.Discovery != nil
}

// whyNoAPI is empty if the agent is to call the API server.
func (in *inputs) whyNoAPI() string {
	switch {
	case in.Config.ControlPlane.SkipAPIWait:
		return "controlPlane.skipAPIWait is set"
	case !in.Config.ControlPlane.Admin.Cert.IsSet() && !in.kubeletHasAPI():
		return "the config has no API server or no client certificate"
	}
	return ""
}

func (in *inputs) awaitAPIServer(parent context.Context) error {
	began := time.Now()
	ctx, cancel := context.WithTimeout(parent, in.controlPlaneTimeout())
	defer cancel()
	var client *kubeapi.Client
	var err error
	if in.Config.ControlPlane.Admin.Cert.IsSet() {
		client, err = in.adminClient(ctx)
	} else {
		client, err = in.awaitKubeletClient(ctx)
	}
	if err != nil {
		return fault.Default(fault.ControlPlane, err)
	}
	defer client.Close()
	err = kubeapi.Retry(ctx, in.Log, func(ctx context.Context) error {
		// A starting server forbids everything until it has read its RBAC rules.
		err := client.Get(ctx, "/readyz", nil)
		if kubeapi.IsForbidden(err) {
			return kubeapi.Transient(err)
		}
		return err
	})
	if err == nil {
		return nil
	}
	failure := fault.New(fault.ControlPlane, "the API server is not ready after %s: %w", time.Since(began).Round(time.Second), err)
	if code := fault.CodeOf(err); code != fault.APIServerConnect {
		return failure
	}
	// The run's own deadline may have passed, and the logs are still worth reading.
	ctx, cancel = context.WithTimeout(context.WithoutCancel(parent), 5*time.Second)
	defer cancel()
	return failure.Fix("check its manifest in %s%s", in.paths.Manifests, in.apiServerTrouble(ctx, began))
}

// apiServerTrouble quotes the static pod, or kubelet if the pod never ran.
func (in *inputs) apiServerTrouble(ctx context.Context, since time.Time) string {
	const dir = "/var/log/containers"
	names, _ := in.Host.Files.ReadDir(dir)
	var latest string
	for _, name := range names {
		if strings.HasPrefix(name, "kube-apiserver-") {
			content, _ := in.Host.Files.ReadFile(dir + "/" + name)
			log := strings.TrimSpace(string(content))
			// Each line starts with its time.
			latest = max(latest, log[strings.LastIndex(log, "\n")+1:])
		}
	}
	if latest != "" {
		return "; it last said: " + latest[:min(len(latest), 400)]
	}
	return in.kubeletComplaint(ctx, since.Add(-time.Minute), "kube-apiserver", "manifest")
}

// apiServerAt is where aks-engine's API servers listen.
func apiServerAt(ip netip.Addr) string { return "https://" + netip.AddrPortFrom(ip, 443).String() }

func (in *inputs) ownAPIServer(ctx context.Context) (string, error) {
	if server := in.Config.Cluster.APIServer; server != "" {
		return server, nil
	}
	node, err := in.node(ctx)
	if err != nil {
		return "", err
	}
	if len(node.ips) == 0 {
		return "", in.configError(config.Field{"cluster", "apiServer"}, "is required, since the node's address is unknown")
	}
	return apiServerAt(node.ips[0]), nil
}

func (in *inputs) adminClient(ctx context.Context) (*kubeapi.Client, error) {
	keys, err := in.controlPlaneKeys(ctx)
	if err != nil {
		return nil, err
	}
	server, err := in.ownAPIServer(ctx)
	if err != nil {
		return nil, err
	}
	return kubeapi.New(&rest.Config{Host: server, TLSClientConfig: rest.TLSClientConfig{
		CAData: keys.ca.cert, CertData: keys.admin.cert, KeyData: keys.admin.key,
	}})
}
