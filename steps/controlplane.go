package steps

import (
	"context"
	"slices"
	"strings"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/etcd"
)

const stepControlPlane = "control-plane"

// It is a step of its own so that it plans once etcd and the API server can say what is missing.
func controlPlaneStep() step {
	return step{
		name:    stepControlPlane,
		summary: "Set the role labels and etcd's peer URL, and start the control plane's services",
		needs:   []string{stepAPIServer},
		before:  []string{stepSuccessMarker},
		plan:    onControlPlane(planControlPlane),
		kubelet: tellKubeletOfRole,
	}
}

func (in *inputs) controlPlaneTimeout() time.Duration {
	return in.Config.ControlPlane.Timeout.Or(10 * time.Minute)
}

func planControlPlane(ctx context.Context, in *inputs) (plan resource.Plan, err error) {
	if err := addPeerURL(ctx, in, &plan); err != nil {
		return plan, err
	}
	if err := addLabels(ctx, in, &plan); err != nil {
		return plan, err
	}
	for _, name := range in.Config.ControlPlane.Services {
		if !in.restsBetweenRounds(ctx, name) {
			plan.Add(resource.Service{Name: name})
		}
	}
	return plan, nil
}

// restsBetweenRounds recognises a service such as label-nodes, which exits and has systemd run it again.
func (in *inputs) restsBetweenRounds(ctx context.Context, service string) bool {
	if !in.Host.Live() {
		return false
	}
	status, err := in.Host.Services.Status(ctx, service)
	return err == nil && status.Enabled && status.Retrying
}

// addPeerURL corrects the record of a member whose VM has come back with another address.
func addPeerURL(ctx context.Context, in *inputs, plan *resource.Plan) error {
	if !in.Config.ControlPlane.Etcd.IsLocal() || !in.etcdCanAnswer(ctx) {
		return nil
	}
	member, err := in.etcdMember(ctx)
	if err != nil {
		return err
	}
	client, err := in.etcdClient(ctx)
	if err != nil {
		return err
	}
	var self etcd.Identity
	err = in.askEtcd(ctx, func(ctx context.Context) (err error) {
		self, err = client.Self(ctx)
		return err
	})
	want := member.PeerURLs()
	switch {
	case err != nil:
		plan.Warn("cannot check this member's peer URL in etcd: %v", err)
	case len(want) > 0 && !slices.Equal(slices.Sorted(slices.Values(self.PeerURLs)), want):
		self.PeerURLs = want
		plan.Add(resource.Action{Name: "set etcd's peer URL to " + strings.Join(want, ","), Run: func(ctx context.Context) error {
			if err := in.askEtcd(ctx, func(ctx context.Context) error { return client.Update(ctx, self) }); err != nil {
				return fault.New(fault.EtcdConfig, "cannot set this member's peer URL: %w", err).Fix("check with `etcdctl member list` that no other member has it")
			}
			return nil
		}})
	}
	return nil
}
