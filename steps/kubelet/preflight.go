package kubelet

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/discovery"
	"azure-node-agent/steps/internal/kubeletconfig"
	"azure-node-agent/steps/step"
)

var patchDirectoryField = config.Field{"kubelet", "patchDirectory"}

// Every step that writes needs this one, so a config that cannot work changes nothing.
func (s *Steps) Preflight() step.Step {
	return step.Step{
		Name:     step.Preflight,
		Summary:  "Check the config against the installed kubelet",
		Needs:    []string{step.Metadata},
		Plan:     s.planPreflight,
		Validate: s.validatePreflight,
	}
}

func (s *Steps) validatePreflight(found *step.Findings) {
	if s.IsWindows() {
		// Windows would ignore these settings.
		found.All = append(found.All, s.Config.CheckForWindows()...)
	}
	found.All = append(found.All, kubeletconfig.Validate(s.Config, nil, s.IsWindows())...)
	// Loading has replaced a folder that is there with its patches.
	if s.Config.Kubelet.PatchDirectory != "" {
		found.Warnf(patchDirectoryField, "there is no such folder here; a run fails unless the node has it")
	}
}

func (s *Steps) planPreflight(ctx context.Context) (resource.Plan, error) {
	if dir := s.Config.Kubelet.PatchDirectory; dir != "" {
		return resource.Plan{}, s.FieldError(patchDirectoryField, "there is no folder %s", dir)
	}
	version, err := s.KubeletVersion(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	findings := kubeletconfig.Validate(s.Config, &version, s.IsWindows())
	plan := resource.Plan{Reason: "kubelet " + version.String()}
	alreadySaid := sets.New(kubeletconfig.Validate(s.Config, nil, s.IsWindows())...)
	for _, warning := range findings.Warnings() {
		if !alreadySaid.Has(warning) {
			plan.Warn("%s", warning)
		}
	}
	if err := findings.Err(); err != nil || s.Config.Kubelet.Unmanaged {
		return plan, err
	}
	if err := s.checkCgroupVersion(ctx, version); err != nil {
		return plan, err
	}
	if err := s.checkTakeover(ctx); err != nil {
		return plan, err
	}
	return plan, s.checkCheckpoints(ctx)
}

func (s *Steps) checkCgroupVersion(ctx context.Context, version kubeletconfig.Version) error {
	hierarchies, _ := s.Host.Files.ReadDir("/sys/fs/cgroup")
	if !s.Host.HasCgroups() || len(hierarchies) == 0 || slices.Contains(hierarchies, "cgroup.controllers") {
		return nil
	}
	settings := kubeletconfig.Layered(s.Config)
	if s.Config.Discovery != nil && settings.Value("failCgroupV1") == "" && settings.RefusesCgroupV1(version) {
		// Only the cluster's kubelet-config can still allow it.
		member, err := s.Membership(ctx)
		if err != nil {
			return err
		}
		cluster, _ := member.Record.KubeletFields()
		settings = kubeletconfig.Layered(s.Config, cluster)
	}
	if settings.RefusesCgroupV1(version) {
		return fault.New(fault.Usage, "this machine has cgroup v1, on which kubelet %s exits unless failCgroupV1 is false",
			version).Fix("use an image with cgroup v2, or set kubelet.config.failCgroupV1 to false")
	}
	return nil
}

// checkCheckpoints goes by what the node already knows of its cluster. Before a join it leaves the
// matter to the kubelet-config step, which asks again in any case.
func (s *Steps) checkCheckpoints(ctx context.Context) error {
	var cluster map[string]any
	if s.Config.Discovery != nil {
		record, _ := s.Host.Files.ReadFile(s.DiscoveryRecordPath())
		if record == nil {
			return nil
		}
		cluster, _ = discovery.ParseRecord(record).KubeletFields()
	}
	extra := map[string]any{}
	if reserved, _ := s.reserved(); len(reserved) > 0 {
		extra["kubeReserved"] = reserved
	}
	_, err := s.checkpointRemovals(ctx, kubeletconfig.Layered(s.Config, cluster, extra))
	return err
}
