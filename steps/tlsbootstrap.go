package steps

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/cenkalti/backoff/v5"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/discovery"
	"azure-node-agent/steps/internal/disk"
)

const stepTLSBootstrap = "tls-bootstrap"

func tlsBootstrapStep() step {
	return step{
		name:    stepTLSBootstrap,
		summary: "Wait for kubelet's client certificate, then take the token off the disk",
		needs:   []string{stepDiscovery, stepKubelet},
		plan:    planTLSBootstrap,
	}
}

// planTLSBootstrap waits whatever kubelet.waitFor says: no run that succeeds leaves the token behind.
func planTLSBootstrap(ctx context.Context, in *inputs) (resource.Plan, error) {
	removal := resource.File{Path: in.paths.BootstrapKubeconfig, Absent: true, Amends: true}
	if in.Config.Discovery == nil {
		if content, _ := in.Host.Files.ReadFile(removal.Path); bytes.HasPrefix(content, []byte(host.Banner)) {
			return resource.Plan{Reason: "an earlier join did not finish", Resources: []resource.Resource{removal}}, nil
		}
		return resource.Skip("the config has no discovery"), nil
	}
	node, err := in.node(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	switch {
	case !in.Host.Exists(removal.Path):
		return resource.Plan{Reason: "no token is on the disk"}, nil
	case in.Host.Live():
		wait := func(ctx context.Context) error {
			if err := in.awaitCertificate(ctx, node.name); err != nil {
				return err
			}
			return in.flushKubeletIdentity()
		}
		return resource.Want(resource.Check{Name: "kubelet has its client certificate", Run: wait}, removal), nil
	case in.checkBootstrapped(node.name) == nil:
		return resource.Want(removal), nil
	}
	return resource.Skip("no kubelet runs under --root, so the token stays in %s", removal.Path), nil
}

// flushKubeletIdentity comes before the token goes: kubelet does not sync its kubeconfig, which a power cut would empty.
func (in *inputs) flushKubeletIdentity() error {
	for _, path := range []string{in.kubeletPEMPath(), in.paths.Kubeconfig} {
		if err := disk.Flush(in.Host.Files.Locate(path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fault.New(fault.Disk, "cannot sync kubelet's credentials: %w", err).Fix("check the disk, then run again")
		}
	}
	return nil
}

func (in *inputs) checkBootstrapped(nodeName string) error {
	identity, err := in.kubeletIdentity()
	if err != nil {
		return err
	}
	if err := identity.Check(nodeName, time.Now()); err != nil {
		return err
	}
	if _, err := identity.Kubeconfig.Cluster(); err != nil {
		return errors.New("kubelet has not written its kubeconfig")
	}
	return nil
}

func (in *inputs) awaitCertificate(parent context.Context, nodeName string) error {
	ctx, cancel := context.WithTimeout(parent, in.Config.Kubelet.WaitTimeout.Or(defaultKubeletWait))
	defer cancel()
	var stopped error
	started := time.Now()
	_, err := backoff.Retry(ctx, func() (none struct{}, err error) {
		if err = in.checkBootstrapped(nodeName); err == nil {
			return none, nil
		}
		if status, unknown := in.Host.Services.Status(ctx, kubeletService); unknown == nil && !status.Running && !status.Starting {
			stopped = in.kubeletExited(ctx, status.Since, status)
			return none, backoff.Permanent(stopped)
		}
		return none, err
	}, backoff.WithMaxElapsedTime(0), backoff.WithBackOff(&backoff.ExponentialBackOff{
		InitialInterval: 25 * time.Millisecond, Multiplier: 1.2, MaxInterval: time.Second,
	}))
	if err == nil || stopped != nil || errors.Is(parent.Err(), context.Canceled) {
		return err
	}
	if refusal := in.bootstrapRefusal(parent); refusal != nil {
		return refusal
	}
	return fault.New(fault.NodeNotReady, "kubelet's TLS bootstrap has not finished after %s", time.Since(started).Round(time.Second)).
		Fix("see whether `kubectl get csr` shows its request approved and issued, then run again")
}

// bootstrapRefusal explains a TLS bootstrap that never ended, if the cluster has turned against
// kubelet's token since discovery tried it.
func (in *inputs) bootstrapRefusal(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	member, err := in.membership(ctx)
	if err != nil || member.flaw == nil {
		return nil // With no token to ask about, the caller's own account stands.
	}
	session, err := discovery.Connect(member.cluster, member.credentials)
	if err != nil {
		return err
	}
	defer session.Close()
	return session.CheckBootstrap(ctx)
}
