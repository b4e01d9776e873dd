package kubelet

import (
	"context"
	"strings"

	"azure-node-agent/agent/fault"
)

// checkTakeover refuses to change a setting of kubeadm's kubelet that the config says nothing about.
func (s *Steps) checkTakeover(ctx context.Context) error {
	if s.Takeover == nil || !s.Takeover.IsNew || s.IsWindows() {
		return nil
	}
	found, err := s.KubeadmKubelet(ctx)
	if err != nil {
		return err
	}
	setup, err := s.KubeletSetup(ctx)
	if err != nil {
		return err
	}
	lost, err := found.Unasked(setup.Input)
	if found.Binary != "" && s.Config.Kubelet.Path == "" {
		lost = append(lost, "the program "+found.Binary)
	}
	switch {
	case err != nil:
		return err
	case len(lost) > 0:
		return fault.New(fault.Usage, "kubeadm joined this node, and the config would change its kubelet: %s",
			strings.Join(lost, ", ")).Fix("start from the config that `agent config import` prints")
	}
	return nil
}
