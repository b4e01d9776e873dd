package pool

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
)

// Find makes sure that a pool is in use, so that a typo pauses nothing in silence. With no name it returns the
// only one that has a rollout. isPaced is false for a pool that is only a label so far.
func Find(ctx context.Context, client *kubeapi.Client, name string) (_ string, isPaced bool, _ error) {
	states, err := cluster.ListNodes(ctx, client, "")
	if err != nil {
		return "", false, err
	}
	all, err := kubeapi.List[lease](ctx, client, leases, selectorOf(""))
	if err != nil {
		return "", false, err
	}
	paced, labelled := map[string]bool{}, map[string]bool{}
	for _, one := range all {
		paced[one.Metadata.Labels[labelPool]] = true
	}
	for _, state := range states {
		if node := nodeOf(state); node.isPaced {
			paced[node.Pool] = true
		} else {
			labelled[node.Pool] = true
		}
	}
	names := slices.Sorted(maps.Keys(paced))
	if name == "" && len(names) == 1 {
		name = names[0]
	}
	known := "the pools that have a rollout: " + cmp.Or(strings.Join(names, ", "), "none")
	switch {
	case name == "":
		return "", false, fault.New(fault.Usage, "name a pool; %s", known)
	case !config.IsPoolName(name) || !paced[name] && !labelled[name]:
		return "", false, fault.New(fault.Usage, "no node is in a pool %q; %s", name, known)
	}
	return name, paced[name], nil
}

// Pause keeps the pool's nodes from starting a change.
func Pause(ctx context.Context, client *kubeapi.Client, name string) error {
	err := newLease(name, kindPause).ensure(ctx, client)
	if kubeapi.IsNotFound(err) {
		return fault.New(fault.Rollout, "%w", err).Fix("apply the output of `agent manifests` for a config with rollout")
	}
	return err
}

// Resume lifts the pool's pause, or else its halts: one that came during a pause may not have been seen.
// It returns the pool as it was.
func Resume(ctx context.Context, client *kubeapi.Client, name string) (Pool, error) {
	pool, err := Read(ctx, client, name)
	if err == nil && pool.Paused {
		return pool, pool.pause.remove(ctx, client)
	}
	for _, halt := range pool.Halts {
		if err == nil {
			err = halt.lease.remove(ctx, client)
		}
	}
	return pool, err
}
