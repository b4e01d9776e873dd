package kubelet

import (
	"context"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/discovery"
)

// checkClusterConfig holds the cluster's kubelet-config against the copy that the node runs on.
func (s *Steps) checkClusterConfig(ctx context.Context) error {
	content, _ := s.Host.Files.ReadFile(s.DiscoveryRecordPath())
	record := discovery.ParseRecord(content)
	if record.KubeletConfig == nil || !s.Host.Live() {
		return resource.ErrNotApplicable
	}
	if s.asksCluster.Load() {
		// This run has just asked.
		member, _ := s.Membership(ctx)
		return inconclusive(member.Unrefreshed)
	}
	latest, err := s.WithLatestKubeletConfig(ctx, record)
	if err != nil {
		return inconclusive(err)
	}
	ours, _ := record.KubeletFields()
	theirs, _ := latest.KubeletFields()
	var differing []string
	for _, field := range sets.List(sets.KeySet(ours).Union(sets.KeySet(theirs))) {
		if !reflect.DeepEqual(ours[field], theirs[field]) {
			differing = append(differing, field)
		}
	}
	if differing == nil {
		return nil
	}
	remedy := "`agent run` takes it; the daemon does not"
	if s.Config.Rollout != nil {
		remedy = "the daemon takes it in its turn; `agent run` does now"
	}
	return fault.New(fault.Discovery, "the cluster's kubelet-config differs from this node's copy in %s",
		strings.Join(differing, ", ")).Fix("%s", remedy)
}
