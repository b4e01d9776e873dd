package join

import (
	"context"

	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

// ClientCertificate follows the guard, so that no copy of the disk has the key without it.
func (s *Steps) ClientCertificate() step.Step {
	return step.BeforeKubelet("client-certificate", "Give kubelet that certificate, to renew from then on",
		s.planClientCertificate, stepCertificateRequest, stepIdentityGuard).LinuxOnly()
}

func (s *Steps) planClientCertificate(context.Context) (resource.Plan, error) {
	if !s.request.expected {
		return resource.Skip("the agent has got no new certificate"), nil
	}
	if err := s.checkKubeletWouldUseIt(); err != nil {
		return resource.Skip("left to kubelet: %v", err), nil
	}
	// Both amend, since discovery may have removed earlier files of these names.
	file := resource.File{
		Path: s.Host.Join(s.Paths.KubeletCertDir, "kubelet-client-first.pem"), Content: s.request.pem, Mode: 0o600,
		Secrecy: resource.Secret, HandOver: true, Amends: true,
	}
	// Kubelet renews only a certificate that it reaches through a link.
	link := resource.File{Path: s.KubeletPEMPath(), Link: file.Path, HandOver: true, Amends: true}
	return resource.Want(file, link), nil
}
