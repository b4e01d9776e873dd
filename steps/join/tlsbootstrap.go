package join

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/retry"
	"azure-node-agent/steps/internal/kubeletwait"
	"azure-node-agent/steps/step"
)

func (s *Steps) TLSBootstrap() step.Step {
	return step.Step{
		Name:    step.TLSBootstrap,
		Summary: "Wait for kubelet's client certificate, then take the token off the disk",
		Needs:   []string{stepDiscovery, step.Kubelet},
		Plan:    s.planTLSBootstrap,
	}
}

// planTLSBootstrap waits whatever kubelet.waitFor says: no run that succeeds leaves the token behind.
func (s *Steps) planTLSBootstrap(ctx context.Context) (resource.Plan, error) {
	removal := resource.File{Path: s.Paths.BootstrapKubeconfig, Absent: true, Amends: true}
	if s.Config.Discovery == nil {
		if content, _ := s.Host.Files.ReadFile(removal.Path); bytes.HasPrefix(content, []byte(host.Banner)) {
			return resource.Plan{Reason: "an earlier join did not finish", Resources: []resource.Resource{removal}}, nil
		}
		return resource.Skip("the config has no discovery"), nil
	}
	node, err := s.Node(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	if !s.Host.Exists(removal.Path) {
		return resource.Plan{Reason: "no token is on the disk"}, nil
	}
	if _, err := s.Host.Services.Status(ctx, step.KubeletService); errors.Is(err, host.ErrUnavailable) {
		if finished := s.checkBootstrapped(node.Name) == nil; finished {
			return resource.Want(removal), nil
		}
		return resource.Skip("no kubelet runs under --root, so the token stays in %s", removal.Path), nil
	}
	wait := func(ctx context.Context) error { return s.awaitCertificate(ctx, node.Name) }
	return resource.Want(
		resource.Check{Name: "kubelet has its client certificate", Run: wait},
		resource.Action{Name: "sync kubelet's credentials to the disk", Run: s.syncKubeletIdentity},
		removal,
	), nil
}

// syncKubeletIdentity comes before the token goes: a power cut would empty the kubeconfig, which kubelet never syncs.
func (s *Steps) syncKubeletIdentity(context.Context) error {
	certificate, kubeconfig := s.KubeletPEMPath(), s.Paths.Kubeconfig
	if s.IsWindows() {
		// Windows flushes no folder, and only a file open for writing, which its owner may not allow.
		_, _ = syncPath(certificate, os.O_WRONLY), syncPath(kubeconfig, os.O_WRONLY)
		return nil
	}
	for _, path := range []string{certificate, s.Host.Dir(certificate), kubeconfig, s.Host.Dir(kubeconfig)} {
		if err := syncPath(path, os.O_RDONLY); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fault.New(fault.Disk, "cannot sync kubelet's credentials: %w", err).Fix("check the disk, then run again")
		}
	}
	return nil
}

func syncPath(path string, access int) error {
	file, err := os.OpenFile(path, access, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (s *Steps) checkBootstrapped(nodeName string) error {
	identity, err := s.KubeletIdentity()
	if err = cmp.Or(err, identity.Check(nodeName, time.Now())); err != nil {
		return err
	}
	if _, err := identity.Kubeconfig.Cluster(); err != nil {
		return errors.New("kubelet has not written its kubeconfig")
	}
	return nil
}

func (s *Steps) awaitCertificate(ctx context.Context, nodeName string) error {
	started, timeout := time.Now(), s.Config.Kubelet.WaitTimeout.Or(kubeletwait.DefaultTimeout)
	schedule := retry.Schedule{First: 25 * time.Millisecond, Growth: 1.2, Longest: time.Second, Timeout: timeout}
	err := retry.Do(ctx, schedule, func(ctx context.Context) error {
		unfinished := s.checkBootstrapped(nodeName)
		if unfinished == nil {
			return nil
		}
		status, err := s.Host.Services.Status(ctx, step.KubeletService)
		if err == nil && !status.Running && !status.Starting {
			return retry.Stop(kubeletwait.Exited(ctx, s.Given, status.Since, status))
		}
		return unfinished
	})
	if err == nil || fault.CodeOf(err) == fault.KubeletStart || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	if refusal := s.BootstrapRefusal(ctx); refusal != nil {
		return refusal
	}
	waited := time.Since(started).Round(time.Second)
	return fault.New(fault.NodeNotReady, "kubelet's TLS bootstrap has not finished after %s", waited).
		Fix("see whether `kubectl get csr` shows its request approved and issued, then run again")
}
