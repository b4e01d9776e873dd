package steps

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/step"
)

// kubeadmRevision is a node as kubeadm left it, or nil. Each step asks for nothing, and so takes its files back
// before kubelet restarts.
func kubeadmRevision(options Options) *store.Revision {
	if found := options.WithTakeover().Takeover; found == nil || !found.IsNew || options.Host.OS != host.Linux {
		return nil
	}
	revision := &store.Revision{Revision: load.Revision{Name: "kubeadm"}, Found: true}
	for _, planned := range Graph(options) {
		stored := store.Step{Name: planned.Name}
		if planned.Name == step.Kubelet {
			running := resource.Service{Name: step.KubeletService, Code: fault.KubeletStart}
			stored.Resources = []store.Resource{{Service: &running}}
		}
		revision.Steps = append(revision.Steps, stored)
	}
	return revision
}

// importTimeout is how long an import waits for the cluster's kubelet-config.
const importTimeout = 5 * time.Second

// Import returns the config that keeps a node which kubeadm joined as it is.
func (l Loader) Import(ctx context.Context, node host.View) (*config.NodeConfig, error) {
	cfg := &config.NodeConfig{
		Discovery: &config.Discovery{File: &config.FileDiscovery{KubeConfigPath: node.KubeadmKubeconfig()}},
	}
	cfg.SetDefaults()
	options := Options{Config: cfg, Host: node, Instance: &metadata.Instance{}}
	run, _ := declare(options)
	if err := checkImportable(run.Given); err != nil {
		return nil, err
	}
	found, err := run.KubeadmKubelet(ctx)
	if err != nil {
		return nil, err
	}
	cfg.Node.Name, cfg.Kubelet.Path = run.Takeover.Name, found.Binary
	run, _ = declare(options)
	asking, cancel := context.WithTimeout(ctx, importTimeout)
	defer cancel()
	if _, err := run.Membership(asking); err != nil {
		l.Log.Warnf("every setting is listed, also those that come from the cluster: %v", err)
		options.Offline = true
		run, _ = declare(options)
	}
	setup, err := run.KubeletSetup(ctx)
	if err != nil {
		return nil, err
	}
	lost, err := found.Keep(setup.Input)
	if len(lost) > 0 {
		l.Log.Warnf("this config does not keep %s", strings.Join(lost, ", "))
	}
	run.Config.Role, run.Config.Kubelet.WaitFor = "", ""
	return run.Config, err
}

func checkImportable(given facts.Given) error {
	path := given.Host.KubeadmKubeconfig()
	switch _, err := given.Host.Files.ReadFile(path); {
	case given.IsWindows():
		return fault.New(fault.Usage, "only a Linux node can be imported").Fix("copy kubelet's flags to kubelet.flags")
	case errors.Is(err, fs.ErrPermission):
		return fault.New(fault.Usage, "%w", err).Fix("run as root")
	case given.Host.DefinesService(step.KubeletService):
		return fault.New(fault.Usage, "the agent manages this node already").Fix("`agent config view` prints its config")
	case given.Takeover == nil:
		return fault.New(fault.Usage, "kubeadm has not joined this node: %s names no node's certificate", path).
			Fix("run this on the node; a new one needs only `agent join`")
	}
	return nil
}
