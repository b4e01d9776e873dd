package join

import (
	"bytes"
	"context"
	"slices"
	"time"

	"k8s.io/client-go/tools/clientcmd/api"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/pki"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/discovery"
	"azure-node-agent/steps/step"
)

const stepKubeadmPaths = "kubeadm-paths"

// KubeadmPaths comes before kubelet, because a pod that mounts a missing file leaves a folder in its place.
func (s *Steps) KubeadmPaths() step.Step {
	return step.BeforeKubelet(stepKubeadmPaths, "Put the CA and a kubeconfig where kubeadm does, for add-ons to mount",
		s.planKubeadmPaths, stepDiscovery)
}

func (s *Steps) KubeadmKubeconfig() step.Step {
	return step.Step{
		Name:    "kubeadm-kubeconfig",
		Summary: "Copy kubelet's new certificate into that kubeconfig, so that it needs no other file",
		Needs:   []string{stepKubeadmPaths, step.TLSBootstrap},
		Plan:    s.planKubeadmKubeconfig,
	}
}

func (s *Steps) planKubeadmPaths(ctx context.Context) (plan resource.Plan, _ error) {
	if s.Config.Discovery == nil {
		return resource.Skip("the config has no discovery"), nil
	}
	member, err := s.Membership(ctx)
	if err != nil {
		return plan, err
	}
	add := func(file resource.File) {
		if info, _ := s.Host.Files.Stat(file.Path); info.IsDir {
			plan.Warn("%s is a folder, as a pod that mounted it too early leaves; remove it, and run again", file.Path)
		} else if !s.isProvided(file.Path, member.Cluster) {
			plan.Add(file)
		}
	}
	paths := []string{s.Host.KubeadmCA()}
	if extra := s.Config.Discovery.CACertPath; extra != "" {
		paths = append(paths, s.Host.OnSystemDrive(extra))
	}
	for _, path := range slices.CompactFunc(paths, s.samePath) {
		add(resource.File{
			Path: path, Content: []byte(member.Cluster.CA), Mode: 0o644, Show: pki.DescribeFully, Keep: member.Unknown,
		})
	}
	kubeconfig, err := s.kubeadmKubeconfig(member, member.Identity, member.Flaw == nil)
	kubeconfig.Keep = member.Unknown
	add(kubeconfig)
	return plan, err
}

func (s *Steps) planKubeadmKubeconfig(ctx context.Context) (resource.Plan, error) {
	if s.Config.Discovery == nil {
		return resource.Skip("the config has no discovery"), nil
	}
	member, err := s.Membership(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	node, err := s.Node(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	identity, err := s.KubeletIdentity()
	if member.Flaw == nil || member.Unknown || identity.Check(node.Name, time.Now()) != nil ||
		!s.isOwnKubeconfig(s.Host.KubeadmKubeconfig()) {
		return resource.Skip("there is no new certificate to copy"), err
	}
	file, err := s.kubeadmKubeconfig(member, identity, true)
	file.Amends = true
	return resource.Want(file), err
}

// kubeadmKubeconfig holds a copy of kubelet's certificate, which each run renews. Until there is one, it names
// the file that kubelet will write, as kubeadm's does.
func (s *Steps) kubeadmKubeconfig(
	member facts.Membership, identity discovery.Identity, hasJoined bool,
) (resource.File, error) {
	user := api.AuthInfo{ClientCertificate: s.KubeletPEMPath(), ClientKey: s.KubeletPEMPath()}
	if hasJoined {
		user = embeddedUser(identity.PEM)
	}
	cluster := entryOf(member.Cluster)
	file, err := step.KubeconfigFile(s.Host.KubeadmKubeconfig(), "default-cluster", "default-auth", cluster, user)
	file.Content = append([]byte(host.Banner), file.Content...)
	return file, err
}

func (s *Steps) isOwnKubeconfig(path string) bool {
	content, _ := s.Host.Files.ReadFile(path)
	return bytes.HasPrefix(content, []byte(host.Banner))
}

// isProvided reports whether another step answers for the file, or someone has put one there for this cluster.
func (s *Steps) isProvided(path string, cluster discovery.Cluster) bool {
	if s.samePath(path, s.Paths.CA) ||
		slices.ContainsFunc(s.Config.Files, func(file config.File) bool { return s.samePath(file.Path, path) }) {
		return true
	}
	if !s.IsForeign(path) || s.isOwnKubeconfig(path) {
		return false
	}
	content, _ := s.Host.Files.ReadFile(path)
	if kubeconfig, err := discovery.ParseKubeconfig(content, s.Host.Files.ReadFile); err == nil {
		named, _ := kubeconfig.Cluster()
		content = []byte(named.CA)
	}
	return cluster.CA == "" || cluster.Matches(discovery.Pins(string(content)))
}

func (s *Steps) samePath(a, b string) bool { return s.Host.Key(a) == s.Host.Key(b) }
