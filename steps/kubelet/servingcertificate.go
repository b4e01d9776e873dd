package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"azure-node-agent/agent/pki"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/kubeletconfig"
	"azure-node-agent/steps/step"
)

func (s *Steps) ServingCertificate() step.Step {
	return step.Step{
		Name:    step.ServingCertificate,
		Summary: "Give kubelet a serving certificate for the node's name and addresses",
		Needs:   []string{step.Certificates},
		Before:  []string{step.Kubelet},
		Plan:    s.planServingCertificate,
	}
}

func (s *Steps) planServingCertificate(ctx context.Context) (resource.Plan, error) {
	var clusterConfig map[string]any
	if s.Config.Discovery != nil {
		setup, err := s.KubeletSetup(ctx)
		if err != nil {
			return resource.Plan{}, err
		}
		clusterConfig = setup.ClusterConfig
	}
	// An operator's own flags may name the files whether or not kubelet goes on to use them.
	if kubeletconfig.ServerTLSBootstrap(s.Config, clusterConfig) && !s.Config.Kubelet.Unmanaged {
		return resource.Skip("kubelet asks the cluster for its serving certificate"), nil
	}
	node, err := s.Node(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	pair, reason, err := s.servingPair(pki.Server{Name: node.Name, IPs: node.IPs, MachineID: node.VM.VMID})
	if err != nil {
		return resource.Plan{}, err
	}
	restarts := []string{step.KubeletService}
	return resource.Plan{Reason: reason, Resources: []resource.Resource{
		resource.File{Path: s.Paths.ServingKey, Content: pair.Key, Mode: 0o600, Restarts: restarts, Generated: true},
		resource.File{
			Path: s.Paths.ServingCert, Content: pair.Cert, Mode: 0o644, Restarts: restarts, Generated: true,
			Show: pki.Describe,
		},
	}}, nil
}

// servingPair returns the pair on the disk if it still fits the server, and otherwise a new one.
func (s *Steps) servingPair(server pki.Server) (pair pki.Pair, reason string, err error) {
	cert, certErr := s.Host.ReadIfPresent(s.Paths.ServingCert)
	key, keyErr := s.Host.ReadIfPresent(s.Paths.ServingKey)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return pair, "", err
	}
	now := time.Now()
	pair, reason = pki.Pair{Cert: cert, Key: key}, "self-signed"
	unfit := server.Check(pair, now)
	if unfit == nil {
		return pair, reason, nil
	}
	if cert != nil {
		reason = fmt.Sprintf("self-signed anew, as %v", unfit)
	}
	pair, err = server.Issue(now)
	return pair, reason, err
}
