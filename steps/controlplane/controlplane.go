package controlplane

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/controlplane/etcd"
	"azure-node-agent/steps/step"
)

// It is a step of its own so that it plans once etcd and the API server can say what is missing.
func (s *Steps) Finish() step.Step {
	return step.Step{
		Name:    "control-plane",
		Summary: "Set the role labels and etcd's peer URL, and start the control plane's services",
		Needs:   []string{stepAPIServer},
		Before:  []string{step.SuccessMarker},
		Only:    step.OnControlPlane,
		Plan:    s.planControlPlane,
		Kubelet: s.tellKubeletOfRole,
	}
}

func (s *Steps) controlPlaneTimeout() time.Duration {
	return s.Config.ControlPlane.Timeout.Or(10 * time.Minute)
}

func (s *Steps) planControlPlane(ctx context.Context) (plan resource.Plan, err error) {
	if err := s.addPeerURL(ctx, &plan); err != nil {
		return plan, err
	}
	if err := s.addLabels(ctx, &plan); err != nil {
		return plan, err
	}
	for _, name := range s.Config.ControlPlane.Services {
		if !s.restsBetweenRounds(ctx, name) {
			plan.Add(resource.Service{Name: name})
		}
	}
	return plan, nil
}

// restsBetweenRounds recognises a service such as label-nodes, which exits and has systemd run it again.
func (s *Steps) restsBetweenRounds(ctx context.Context, service string) bool {
	status, err := s.Host.Services.Status(ctx, service)
	return err == nil && status.Enabled && status.Retrying
}

// addPeerURL corrects the record of a member whose VM has come back with another address.
func (s *Steps) addPeerURL(ctx context.Context, plan *resource.Plan) error {
	if !s.Config.ControlPlane.Etcd.IsLocal() {
		return nil
	}
	member, err := s.etcdMember(ctx)
	if err != nil {
		return err
	}
	var self etcd.Identity
	err = s.askEtcd(ctx, func(ctx context.Context, client *etcd.Client) (err error) {
		self, err = client.Self(ctx)
		return err
	})
	want := member.PeerURLs()
	switch {
	case errors.Is(err, host.ErrUnavailable):
	case err != nil:
		plan.Warn("cannot check this member's peer URL in etcd: %v", err)
	case len(want) > 0 && !slices.Equal(slices.Sorted(slices.Values(self.PeerURLs)), want):
		self.PeerURLs = want
		update := func(ctx context.Context, client *etcd.Client) error { return client.Update(ctx, self) }
		plan.Add(s.changeEtcd("set etcd's peer URL to "+strings.Join(want, ","), update,
			"check with `etcdctl member list` that no other member has it"))
	}
	return nil
}
