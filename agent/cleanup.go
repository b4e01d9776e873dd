package agent

import (
	"context"
	"maps"
	"slices"
	"strings"

	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

const stepCleanUp = "clean-up"

// cleanUp follows a whole run with what no step answers for: the files of steps that no longer exist,
// pending restarts of services that no step names, dropped sysctls and the firewall. It is reported only if it acts.
func (r *run) cleanUp(ctx context.Context) (succeeded bool) {
	plan := r.planCleanUp()
	onSystem := r.Host.System != nil && len(plan.Resources)+len(r.record.PendingRestarts) > 0
	if onSystem || len(r.paths.ofStep[stepCleanUp]) > 0 {
		step := resource.Step{Name: stepCleanUp, Plan: func(context.Context) (resource.Plan, error) { return plan, nil }}
		r.recorder.List(step.Name)
		if r.runStep(ctx, step) != "" {
			return false
		}
	}
	if r.purpose == repairing {
		return true
	}
	maps.DeleteFunc(r.record.Sysctls, func(key string, _ store.Sysctl) bool { return !r.wantedSysctls[key] })
	if err := r.releaseDirectories(func(string) bool { return true }); err != nil {
		r.recorder.Warn("cannot remove an empty directory: " + err.Error())
	}
	return true
}

// planCleanUp hands unclaimed files to the clean-up step, which prunes them by not asking for them.
func (r *run) planCleanUp() resource.Plan {
	plan := resource.Plan{Reason: "left over from an earlier config"}
	if r.purpose == resetting {
		plan.Reason = "all that the agent wrote"
	}
	services, orphans := slices.Collect(maps.Keys(r.record.PendingRestarts)), []string(nil)
	for _, name := range slices.Sorted(maps.Keys(r.record.Files)) {
		if !r.paths.isWanted(name) && r.purpose != repairing {
			orphans, services = append(orphans, name), append(services, r.record.Files[name].Restarts...)
		}
	}
	r.paths.ofStep[stepCleanUp] = orphans
	for _, key := range slices.Sorted(maps.Keys(r.record.Sysctls)) {
		// Containers that outlast a reset may depend on it, and so may whoever has set it since.
		if was := r.record.Sysctls[key]; !r.wantedSysctls[key] && r.purpose != repairing && r.purpose != resetting &&
			r.Host.System != nil && r.sysctlIs(key, was.Set) {
			plan.Add(resource.Sysctl{Key: key, Value: was.Before})
		}
	}
	if r.hasStrayFirewall() {
		plan.Add(resource.Firewall{})
	}
	slices.Sort(services)
	for _, service := range slices.Compact(services) {
		if !strings.HasPrefix(service, refresherOf) {
			plan.Add(resource.Service{Name: service, State: resource.Refreshed})
		}
	}
	return plan
}
