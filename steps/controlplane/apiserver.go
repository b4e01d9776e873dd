package controlplane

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
	"azure-node-agent/steps/internal/kubeletwait"
	"azure-node-agent/steps/step"
)

const stepAPIServer = "api-server"

func (s *Steps) APIServer() step.Step {
	return step.Step{
		Name:    stepAPIServer,
		Summary: "Wait until the API server answers and knows this control-plane node",
		Needs:   []string{step.Kubelet},
		// The first reads from the API server, and the second would restart one that is still starting.
		Before: []string{step.CloudSecret, step.Monitors},
		Only:   step.OnControlPlane,
		Plan:   s.planAPIServer,
	}
}

func (s *Steps) planAPIServer(ctx context.Context) (resource.Plan, error) {
	if reason := s.whyNoAPI(); reason != "" {
		return resource.Skip("%s", reason), nil
	}
	settings, err := s.KubeletSettings(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	plan := resource.Want(resource.Check{Name: "the API server is ready", Run: s.awaitAPIServer})
	wait := kubeletwait.Wait{
		Given: s.Given, Node: settings.NodeName, Goal: s.Config.Kubelet.WaitFor, HealthzURL: settings.HealthzURL,
	}
	if wait.NeedsNode() && settings.RegistersNode && s.kubeletHasAPI() {
		plan.Add(resource.Check{Name: "kubelet is " + string(wait.Goal), Run: func(ctx context.Context) error {
			wait.Planned = time.Now()
			return wait.Run(ctx)
		}})
	}
	return plan, nil
}

func (s *Steps) kubeletHasAPI() bool {
	return s.HasReadyCredentials() || s.Config.Kubelet.Unmanaged || s.Config.Discovery != nil
}

// whyNoAPI is empty if the agent is to call the API server.
func (s *Steps) whyNoAPI() string {
	switch {
	case s.Config.ControlPlane.SkipAPIWait:
		return "controlPlane.skipAPIWait is set"
	case !s.Config.ControlPlane.Admin.Cert.IsSet() && !s.kubeletHasAPI():
		return "the config has no API server or no client certificate"
	}
	return ""
}

func (s *Steps) awaitAPIServer(parent context.Context) error {
	began := time.Now()
	ctx, cancel := context.WithTimeout(parent, s.controlPlaneTimeout())
	defer cancel()
	var client *kubeapi.Client
	var err error
	if s.Config.ControlPlane.Admin.Cert.IsSet() {
		client, err = s.adminClient(ctx)
	} else {
		client, err = kubeletwait.Client(ctx, s.Given)
	}
	if err != nil {
		return fault.Default(fault.ControlPlane, err)
	}
	defer client.Close()
	// A starting server forbids everything until it has read its RBAC rules.
	err = s.outlast(ctx, kubeapi.IsForbidden, func(ctx context.Context) error { return client.Get(ctx, "/readyz", nil) })
	if err == nil {
		return nil
	}
	failure := fault.New(fault.ControlPlane, "the API server is not ready after %s: %w",
		time.Since(began).Round(time.Second), err)
	if code := fault.CodeOf(err); code != fault.APIServerConnect {
		return failure
	}
	// The run's own deadline may have passed, and the logs are still worth reading.
	ctx, cancel = context.WithTimeout(context.WithoutCancel(parent), 5*time.Second)
	defer cancel()
	return failure.Fix("check its manifest in %s%s", s.Paths.Manifests, s.apiServerTrouble(ctx, began))
}

// outlast repeats a call to the API server, and also waits out the refusals that isEarly picks.
func (s *Steps) outlast(ctx context.Context, isEarly func(error) bool, call func(context.Context) error) error {
	return kubeapi.Retry(ctx, s.Log, func(ctx context.Context) error {
		err := call(ctx)
		if isEarly(err) {
			return kubeapi.Transient(err)
		}
		return err
	})
}

// apiServerTrouble quotes the static pod, or kubelet if the pod never ran.
func (s *Steps) apiServerTrouble(ctx context.Context, since time.Time) string {
	const dir = "/var/log/containers"
	names, _ := s.Host.Files.ReadDir(dir)
	var latest string
	for _, name := range names {
		if strings.HasPrefix(name, "kube-apiserver-") {
			content, _ := s.Host.Files.ReadFile(dir + "/" + name)
			log := strings.TrimSpace(string(content))
			// Each line starts with its time.
			latest = max(latest, log[strings.LastIndex(log, "\n")+1:])
		}
	}
	if latest != "" {
		return "; it last said: " + latest[:min(len(latest), 400)]
	}
	return kubeletwait.Complaint(ctx, s.Host, since.Add(-time.Minute), "kube-apiserver", "manifest")
}

// apiServerAt is where aks-engine's API servers listen.
func apiServerAt(ip netip.Addr) string { return "https://" + netip.AddrPortFrom(ip, 443).String() }

func (s *Steps) ownAPIServer(ctx context.Context) (string, error) {
	if server := s.Config.Cluster.APIServer; server != "" {
		return server, nil
	}
	node, err := s.Node(ctx)
	if err != nil {
		return "", err
	}
	if len(node.IPs) == 0 {
		return "", s.FieldError(config.Field{"cluster", "apiServer"}, "is required, since the node's address is unknown")
	}
	return apiServerAt(node.IPs[0]), nil
}

// adminClient dials from the node, since the server may be at the node's own address.
func (s *Steps) adminClient(ctx context.Context) (*kubeapi.Client, error) {
	keys, err := s.controlPlaneKeys(ctx)
	if err != nil {
		return nil, err
	}
	server, err := s.ownAPIServer(ctx)
	if err != nil {
		return nil, err
	}
	return kubeapi.New(&rest.Config{Host: server, Dial: s.Host.Dial, TLSClientConfig: rest.TLSClientConfig{
		CAData: keys.ca.cert, CertData: keys.admin.cert, KeyData: keys.admin.key,
	}})
}
