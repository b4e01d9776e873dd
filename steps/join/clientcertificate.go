package join

import (
	"context"
	"errors"
	"strconv"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/discovery"
	"azure-node-agent/steps/internal/kubeletwait"
	"azure-node-agent/steps/step"
)

// longestApproval outlasts the queue of a large scale-out, which a second request from each kubelet would lengthen.
const longestApproval = time.Minute

// ClientCertificate only saves time. A kubelet that asks for itself has its first requests refused, and backs off
// for about a second. It remains the one to ask wherever this step does not get a certificate.
func (s *Steps) ClientCertificate() step.Step {
	return step.BeforeKubelet("client-certificate", "Get kubelet's first certificate, if the cluster approves by itself",
		s.planClientCertificate, stepDiscovery, step.Reboot).LinuxOnly()
}

func (s *Steps) planClientCertificate(ctx context.Context) (resource.Plan, error) {
	if s.Config.Discovery == nil {
		return resource.Skip("the config has no discovery"), nil
	}
	member, err := s.Membership(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	if member.Flaw == nil {
		return resource.Skip("kubelet has its certificate"), nil
	}
	if reason := s.whyKubeletAsks(ctx, member.Unknown); reason != "" {
		return resource.Skip("left to kubelet: %s", reason), nil
	}
	node, err := s.Node(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	session, err := discovery.Connect(member.Cluster, member.Credentials)
	if err != nil {
		return resource.Plan{}, err
	}
	// A person who approves must find one request, and it must be the one that outlasts this run.
	if unapproved := session.CheckApproval(ctx); unapproved != nil {
		session.Close()
		return resource.Skip("left to kubelet: %v", unapproved), nil
	}
	request := func(ctx context.Context) error {
		defer session.Close()
		return s.requestCertificate(ctx, session, node.Name)
	}
	return resource.Want(resource.Action{Name: "ask the cluster for kubelet's certificate", Run: request}), nil
}

func (s *Steps) whyKubeletAsks(ctx context.Context, offline bool) string {
	stated, _ := s.KubeletSetting("rotate-certificates", "rotateCertificates")
	switch rotates, err := strconv.ParseBool(stated); {
	case offline:
		return "--offline does not ask the cluster"
	case s.WithoutKubelet:
		// The disk may be meant for an image, which must hold no key.
		return "this run does not start it"
	case err == nil && !rotates:
		return "without rotation, it would ask again"
	case s.Host.Exists(s.Paths.Kubeconfig):
		return "it has asked already"
	}
	if _, err := s.Host.Services.Status(ctx, step.KubeletService); errors.Is(err, host.ErrUnavailable) {
		return "no certificate is asked for under --root"
	}
	return ""
}

func (s *Steps) requestCertificate(ctx context.Context, session *discovery.Session, nodeName string) error {
	patience := min(longestApproval, s.Config.Kubelet.WaitTimeout.Or(kubeletwait.DefaultTimeout))
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	pem, err := session.NodeCertificate(asking, s.Log, nodeName)
	switch {
	case err == nil:
		return s.storeCertificate(pem)
	case ctx.Err() == nil:
		s.Log.Warnf("%v; kubelet will ask for its certificate itself", err)
	}
	return context.Cause(ctx)
}

// storeCertificate lays the files out as kubelet does, and they are kubelet's from then on: it renews only a link.
func (s *Steps) storeCertificate(pem []byte) error {
	node := host.Host{Layout: s.Host.Layout, Files: host.Disk{Layout: s.Host.Layout}}
	path := node.Join(s.Paths.KubeletCertDir, "kubelet-client-first.pem")
	err := node.MakeDirs(s.Paths.KubeletCertDir, 0o755)
	if err == nil {
		err = node.Files.WriteFile(path, pem, host.Attributes{Mode: 0o600})
	}
	if err == nil {
		err = node.Files.Symlink(s.KubeletPEMPath(), path)
	}
	if err != nil {
		return fault.New(fault.Disk, "cannot store kubelet's certificate: %w", err).Fix("check the disk, then run again")
	}
	return nil
}
