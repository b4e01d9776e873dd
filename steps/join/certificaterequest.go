package join

import (
	"context"
	"errors"
	"strconv"
	"time"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/discovery"
	"azure-node-agent/steps/internal/kubeletwait"
	"azure-node-agent/steps/step"
)

const (
	stepCertificateRequest = "certificate-request"
	// longestApproval outlasts the queue of a large scale-out, which a second request from each kubelet would lengthen.
	longestApproval = time.Minute
)

// certificateRequest is what the step that asks leaves for the step that writes.
type certificateRequest struct {
	// expected is set from the plan on, so that a dry run foretells the file, and until the request fails.
	expected bool
	pem      []byte
}

// CertificateRequest only saves time. A kubelet that asks for itself has its first requests refused, and backs off
// for about a second. It remains the one to ask wherever this step does not get a certificate.
func (s *Steps) CertificateRequest() step.Step {
	return step.Step{
		Name:    stepCertificateRequest,
		Summary: "Ask for kubelet's first certificate, if the cluster approves automatically",
		Needs:   []string{stepDiscovery, step.Reboot},
		Only:    step.OnLinux,
		Plan:    s.planCertificateRequest,
	}
}

func (s *Steps) planCertificateRequest(ctx context.Context) (plan resource.Plan, _ error) {
	if s.Config.Discovery == nil {
		return resource.Skip("the config has no discovery"), nil
	}
	member, err := s.Membership(ctx)
	switch {
	case err != nil:
		return plan, err
	case member.Flaw == nil:
		return resource.Skip("kubelet has its certificate"), nil
	case s.Host.HasRevision:
		// An undo would delete a key that the agent wrote, and it may be the node's only one.
		return resource.Skip("left to kubelet: this run could be undone"), nil
	case s.Host.Wrote(s.Paths.KubeletConfig):
		return resource.Skip("left to kubelet: an earlier run has set it up, so it may ask at any time"), nil
	}
	kubelet, err := s.Host.Services.Status(ctx, step.KubeletService)
	if member.Unknown || s.WithoutKubelet || errors.Is(err, host.ErrUnavailable) {
		// The disk may be meant for an image, which must hold no key.
		return resource.Skip("this run starts no kubelet"), nil
	}
	if err := s.checkKubeletWouldUseIt(); err != nil {
		return resource.Skip("left to kubelet: %v", err), nil
	}
	node, err := s.Node(ctx)
	if err != nil {
		return plan, err
	}
	session, err := discovery.Connect(member.Cluster, member.Credentials)
	if err != nil {
		return plan, err
	}
	// A person who approves must find one request, and it must be the one that outlasts this run.
	if unapproved := session.CheckApproval(ctx); unapproved != nil {
		session.Close()
		return resource.Skip("left to kubelet: %v", unapproved), nil
	}
	if kubelet.Retrying || kubelet.Starting {
		// An image's kubelet that keeps retrying would find its config meanwhile, and ask as well.
		plan.Add(resource.Service{Name: step.KubeletService, State: resource.Stopped})
	}
	s.request.expected = true
	plan.Add(resource.Action{Name: "ask the cluster for kubelet's certificate", Run: func(ctx context.Context) error {
		defer session.Close()
		return s.requestCertificate(ctx, session, node.Name)
	}})
	return plan, nil
}

func (s *Steps) checkKubeletWouldUseIt() error {
	stated, _ := s.KubeletSetting("rotate-certificates", "rotateCertificates")
	if rotates, err := strconv.ParseBool(stated); err == nil && !rotates {
		return errors.New("without rotation, it would ask again")
	}
	// Kubelet writes this just before it asks.
	if s.Host.Exists(s.Paths.Kubeconfig) {
		return errors.New("it has a kubeconfig, so it may have asked already")
	}
	return nil
}

func (s *Steps) requestCertificate(ctx context.Context, session *discovery.Session, nodeName string) error {
	patience := min(longestApproval, s.Config.Kubelet.WaitTimeout.Or(kubeletwait.DefaultTimeout))
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	pem, err := session.NodeCertificate(asking, s.Log, nodeName)
	if err != nil && ctx.Err() == nil {
		s.Log.Warnf("%v; kubelet will ask for its certificate itself", err)
	}
	s.request = certificateRequest{expected: err == nil, pem: pem}
	return context.Cause(ctx)
}
