package steps

import (
	"context"
	"slices"

	"azure-node-agent/agent/resource"
)

const stepSuccessMarker = "success-marker"

func successMarkerStep() step {
	return step{
		name:    stepSuccessMarker,
		summary: "Write the file that tells Cluster API that the node has joined",
		needs:   []string{stepKubelet, stepTLSBootstrap},
		plan:    planSuccessMarker,
	}
}

// markLast makes the marker wait for every step, bar the hooks that are placed after it.
func markLast(all []step) []step {
	later := map[string]bool{stepSuccessMarker: true}
	for count := 0; count < len(later); {
		count = len(later)
		for _, s := range all {
			if later[s.name] || slices.ContainsFunc(s.needs, func(need string) bool { return later[need] }) {
				for _, name := range append([]string{s.name}, s.before...) {
					later[name] = true
				}
			}
		}
	}
	// Naming only the steps that no other waits for keeps the graph readable.
	awaited := map[string]bool{}
	for _, s := range all {
		for _, need := range s.needs {
			awaited[need] = awaited[need] || !later[s.name] || s.name == stepSuccessMarker
		}
	}
	for i, s := range all {
		if !later[s.name] && !awaited[s.name] && !slices.ContainsFunc(s.before, func(name string) bool { return !later[name] }) {
			all[i].before = append(slices.Clone(s.before), stepSuccessMarker)
		}
	}
	return all
}

func planSuccessMarker(_ context.Context, in *inputs) (resource.Plan, error) {
	if in.Config.SuccessMarker == "" {
		return resource.Skip("successMarker is not set"), nil
	}
	return resource.Want(resource.File{Path: in.Host.Join(in.Config.SuccessMarker), Content: []byte("success\n"), Mode: 0o644}), nil
}
