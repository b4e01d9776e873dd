package controlplane

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	k8slabels "k8s.io/apimachinery/pkg/labels"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/kubeletconfig"
)

// roleLabels leaves out what node.labels sets.
func (s *Steps) roleLabels() map[string]string {
	labels := maps.Clone(s.Config.ControlPlane.RoleLabels)
	if len(labels) == 0 {
		labels = map[string]string{
			"node-role.kubernetes.io/control-plane":                   "",
			"node.kubernetes.io/exclude-from-external-load-balancers": "true",
			"node.kubernetes.io/exclude-disruption":                   "true",
			"kubernetes.azure.com/role":                               "master",
		}
	}
	for key := range s.Config.Node.Labels {
		delete(labels, key)
	}
	return labels
}

func (s *Steps) tellKubeletOfRole(_ context.Context, told *facts.KubeletSetup) error {
	if !s.IsControlPlane() {
		return nil
	}
	for key, value := range s.roleLabels() {
		if kubeletconfig.MaySetLabel(key) {
			told.ExtraLabels[key] = value
		}
	}
	return nil
}

func (s *Steps) addLabels(ctx context.Context, plan *resource.Plan) error {
	reason := s.whyNoAPI()
	if reason != "" || !s.Config.ControlPlane.Admin.Cert.IsSet() {
		plan.Reason = "no label is set through the API: " + cmp.Or(reason, "controlPlane.admin has no certificate")
		return nil
	}
	settings, err := s.KubeletSettings(ctx)
	if err != nil {
		return err
	}
	if settings.RegistersNode && s.kubeletHasAPI() {
		s.label(ctx, plan, "node", settings.NodeName, s.roleLabels())
	}
	if s.Config.ControlPlane.Addons.AzurePolicy {
		s.label(ctx, plan, "namespace", "kube-system", map[string]string{"control-plane": "controller-manager"})
	}
	return nil
}

type labelled struct {
	Metadata struct {
		Labels k8slabels.Set `json:"labels"`
	} `json:"metadata"`
}

// label asks for the labels unless the object is seen to have them.
func (s *Steps) label(ctx context.Context, plan *resource.Plan, kind, name string, labels map[string]string) {
	path := "/api/v1/" + kind + "s/" + name
	if len(labels) == 0 || s.hasLabels(ctx, path, labels) {
		return
	}
	var patch labelled
	patch.Metadata.Labels = labels
	what := "label " + kind + " " + name + " with " + strings.Join(slices.Sorted(maps.Keys(labels)), ", ")
	plan.Add(resource.Action{Name: what, Run: func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, s.controlPlaneTimeout())
		defer cancel()
		client, err := s.adminClient(ctx)
		if err != nil {
			return err
		}
		defer client.Close()
		err = s.outlast(ctx, kubeapi.IsNotFound, func(ctx context.Context) error { return client.Patch(ctx, path, patch) })
		if err == nil {
			return nil
		}
		failure := fault.New(fault.ControlPlane, "cannot %s: %w", what, err)
		if kubeapi.IsForbidden(err) {
			return failure.Fix("give controlPlane.admin a certificate in the group system:masters")
		}
		return failure
	}})
}

func (s *Steps) hasLabels(ctx context.Context, path string, labels map[string]string) bool {
	client, err := s.adminClient(ctx)
	if err != nil {
		return false
	}
	defer client.Close()
	var object labelled
	return client.Get(ctx, path, &object) == nil && k8slabels.ValidatedSetSelector(labels).Matches(object.Metadata.Labels)
}
