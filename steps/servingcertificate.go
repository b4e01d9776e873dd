package steps

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"azure-node-agent/agent/pki"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/kubelet"
)

const stepServingCertificate = "serving-certificate"

func servingCertificateStep() step {
	return step{
		name:    stepServingCertificate,
		summary: "Give kubelet a serving certificate for the node's name and addresses",
		needs:   []string{stepCertificates},
		before:  []string{stepKubelet},
		plan:    planServingCertificate,
	}
}

func planServingCertificate(ctx context.Context, in *inputs) (resource.Plan, error) {
	var clusterConfig map[string]any
	if in.Config.Discovery != nil {
		setup, err := in.kubeletSetup(ctx)
		if err != nil {
			return resource.Plan{}, err
		}
		clusterConfig = setup.ClusterConfig
	}
	// An operator's own flags may name the files whether or not kubelet goes on to use them.
	if kubelet.ServerTLSBootstrap(in.Config, clusterConfig) && !in.Config.Kubelet.Unmanaged {
		return resource.Skip("kubelet asks the cluster for its serving certificate"), nil
	}
	node, err := in.node(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	pair, reason, err := in.servingPair(pki.Server{Name: node.name, IPs: node.ips, MachineID: node.vm.VMID})
	if err != nil {
		return resource.Plan{}, err
	}
	restarts := []string{kubeletService}
	return resource.Plan{Reason: reason, Resources: []resource.Resource{
		resource.File{Path: in.paths.ServingKey, Content: pair.Key, Mode: 0o600, Restarts: restarts},
		resource.File{Path: in.paths.ServingCert, Content: pair.Cert, Mode: 0o644, Restarts: restarts, Show: pki.Describe},
	}}, nil
}

// servingPair returns the pair on the disk if it still fits the server, and otherwise a new one.
func (in *inputs) servingPair(server pki.Server) (pair pki.Pair, reason string, err error) {
	cert, certErr := in.readIfPresent(in.paths.ServingCert)
	key, keyErr := in.readIfPresent(in.paths.ServingKey)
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
