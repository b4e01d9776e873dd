package facts

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/kubeadm"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/steps/internal/discovery"
	"azure-node-agent/steps/internal/kubeletconfig"
)

const flagCloudProvider = "--cloud-provider"

// Takeover is what a node that kubeadm joined keeps, in place of the agent's defaults.
type Takeover struct {
	Name          string `json:"name"`
	CloudProvider string `json:"cloudProvider"`
	// IsNew is set while kubelet's files are still kubeadm's.
	IsNew bool `json:"-"`
}

// TakeoverPath holds the Record, once kubeadm's files can no longer be asked.
func (o Options) TakeoverPath() string {
	return o.Host.Join(o.Host.Dir(o.Host.Paths.CloudConfig), "takeover.json")
}

func (t Takeover) Record() []byte {
	content, _ := json.MarshalIndent(t, "", "  ") // Text always encodes.
	return append(content, '\n')
}

// WithTakeover adapts the options to a node that kubeadm joined. The config's revision is not affected.
func (o Options) WithTakeover() Options {
	if o.Host.Files == nil || o.Config.Role == config.RoleControlPlane || o.Config.Kubelet.Unmanaged {
		return o
	}
	if o.Takeover = o.findTakeover(); o.Takeover == nil {
		return o
	}
	cfg := *o.Config
	cfg.Kubelet.Flags = map[string]string{flagCloudProvider: o.Takeover.CloudProvider}
	maps.Copy(cfg.Kubelet.Flags, o.Config.Kubelet.Flags)
	if !cfg.CloudProvider.IsStated() {
		cfg.CloudProvider.Write = config.WriteNever
	}
	if cfg.Host.Journal == (config.Journal{}) {
		cfg.Host.Journal.Unmanaged = true
	}
	o.Config = &cfg
	return o
}

func (o Options) findTakeover() *Takeover {
	node := o.Host
	content, _ := node.Files.ReadFile(o.TakeoverPath())
	recorded := new(Takeover)
	if json.Unmarshal(content, recorded) == nil && recorded.Name != "" && !node.FromAnotherVM() {
		return recorded
	}
	name := KubeadmName(node)
	switch {
	case name == "" || node.FromAnotherVM():
		return nil
	case !node.DefinesService("kubelet"):
		return &Takeover{Name: name, CloudProvider: kubeadmFlags(node)[flagCloudProvider], IsNew: true}
	case node.Wrote(o.TakeoverPath()):
		// The record is lost or damaged, and the node must not take another name for that.
		flags, _ := node.ServiceFlags("kubelet")
		return &Takeover{Name: name, CloudProvider: flags[flagCloudProvider]}
	}
	return nil
}

// KubeadmName is the node that the certificate of kubeadm's kubeconfig is for, or "".
func KubeadmName(node host.View) string {
	content, err := node.Files.ReadFile(node.KubeadmKubeconfig())
	if err != nil || bytes.HasPrefix(content, []byte(host.Banner)) {
		return ""
	}
	kubeconfig, _ := discovery.ParseKubeconfig(content, node.Files.ReadFile)
	credentials, _ := kubeconfig.Credentials()
	return credentials.NodeName()
}

// kubeadmFlags returns kubelet's flags if kubeadm's unit starts it, and else nil.
func kubeadmFlags(node host.View) map[string]string {
	if node.OS != host.Linux || !node.Exists(node.KubeadmKubeconfig()) || node.DefinesService("kubelet") {
		return nil
	}
	if flags := kubeadm.FlagsIn(node.CommandInFiles("kubelet")); flags["--kubeconfig"] == node.KubeadmKubeconfig() {
		return flags
	}
	return nil
}

// KubeadmKubelet is how kubelet runs before a takeover.
type KubeadmKubelet struct {
	kubeletconfig.Present
	// Binary is empty if the agent would start the same one.
	Binary string
}

// KubeadmKubelet is for a new takeover on Linux.
func (g Given) KubeadmKubelet(ctx context.Context) (found KubeadmKubelet, err error) {
	command := g.Host.CommandInFiles("kubelet")
	if kubeadmFlags(g.Host) == nil {
		// A script starts it.
		command = g.Host.CommandOf(ctx, "kubelet")
	}
	flags := kubeadm.FlagsIn(command)
	var content []byte
	if path := flags["--config"]; path != "" {
		content, err = g.Host.Files.ReadFile(path)
	}
	if err == nil {
		found.Present, err = kubeletconfig.ParsePresent(flags, content)
	}
	if err != nil {
		return found, fault.New(fault.Usage, "cannot read %s, so a takeover could lose settings: %w", flags["--config"], err)
	}
	if own, _ := g.KubeletBinary(); len(command) > 0 && strings.HasSuffix(command[0], "/kubelet") && command[0] != own {
		found.Binary = command[0]
	}
	return found, nil
}
