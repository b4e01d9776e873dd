package facts

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"sigs.k8s.io/yaml"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/steps/internal/kubeletconfig"
)

// KubeletSetting returns what the user gave as a flag or as a config field, and where. The place is nil for neither.
func (g Given) KubeletSetting(flag, field string) (string, config.Field) {
	return kubeletconfig.Stated(g.Config, flag, field)
}

// KubeletBinary returns where kubelet is, or where it is expected if the image has none.
func (g Given) KubeletBinary() (path string, installed bool) {
	path, err := g.Host.Find(g.kubeletCandidates()...)
	return path, err == nil
}

func (g Given) kubeletCandidates() []string {
	if g.Config.Kubelet.Path != "" {
		return []string{g.Config.Kubelet.Path}
	}
	return g.Paths.KubeletBinaries
}

func (g Given) NoKubelet() error {
	return fault.New(fault.KubeletStart, "there is no kubelet at %s", strings.Join(g.kubeletCandidates(), " or ")).
		Fix("install it in the image or set kubelet.path; to plan without one, set kubelet.version")
}

func (r *Run) KubeletVersion(ctx context.Context) (kubeletconfig.Version, error) {
	return r.kubeletVersion.Get(func() (kubeletconfig.Version, error) {
		if stated := r.Config.Kubelet.Version; stated != "" {
			version, err := kubeletconfig.ParseVersion(stated)
			return version, fault.Default(fault.Usage, err)
		}
		path, installed := r.KubeletBinary()
		binary, runnable := r.Host.Binary(path)
		if !runnable {
			return kubeletconfig.Version{}, fault.New(fault.Usage,
				"a %s kubelet cannot be asked for its version on this machine", r.Host.OS).
				Fix("set kubelet.version to the image's, such as 1.34.3")
		}
		if !installed {
			return kubeletconfig.Version{}, r.NoKubelet()
		}
		version, err := kubeletconfig.InstalledVersion(ctx, binary)
		if err != nil {
			return version, fault.New(fault.KubeletStart, "%w", err).
				Fix("check that %s is a kubelet for this machine, or set kubelet.version", path)
		}
		return version, nil
	})
}

// NodeManagerAwaitsReady reports whether the wait for Ready moves from the kubelet step to node-manager.
// It does in a join: the pod network may need cloud-node-manager, which needs the copy that follows kubelet.
func (r *Run) NodeManagerAwaitsReady() bool {
	// Both steps get one answer, though the token goes between them.
	moves, _ := r.nodeManagerAwaitsReady.Get(func() (bool, error) {
		return r.Config.Kubelet.WaitFor == config.WaitReady && r.Config.Discovery != nil && r.Paths.PodKubeconfig != "" &&
			(!r.Host.Exists(r.Paths.PodKubeconfig) || r.Host.Exists(r.Paths.BootstrapKubeconfig)), nil
	})
	return moves
}

// Installed has for its config what kubelet's own files say. It is usable even with an error.
func Installed(node host.View) (installed Given, err error) {
	cfg := &config.NodeConfig{}
	installed = New(Options{Config: cfg, Host: node}).Given
	cfg.Kubelet.Flags, err = node.ServiceFlags("kubelet")
	if flags := kubeadmFlags(node); flags != nil {
		cfg.Kubelet.Flags, err = flags, nil
	}
	path := cfg.Kubelet.Flags["--config"]
	if err != nil || path == "" {
		return installed, err
	}
	content, err := node.Files.ReadFile(path)
	if err == nil && yaml.Unmarshal(content, &cfg.Kubelet.Config) != nil {
		err = fmt.Errorf("%s is not a YAML mapping", path)
	}
	return installed, err
}

// RegisteredName is the name that a kubelet with these flags gives its Node.
func (g Given) RegisteredName() string {
	hostName, _ := os.Hostname()
	return strings.ToLower(cmp.Or(g.Config.Kubelet.Flags["--hostname-override"], hostName))
}
