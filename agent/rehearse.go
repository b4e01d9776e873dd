package agent

import (
	"context"

	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
)

// rehearse is a dry run of the graph on the node as it would be without drift, since plans read the disk.
func rehearse(ctx context.Context, options Options, purpose purpose, graph Graph) (store.Desired, report.Run) {
	var desired store.Desired
	options.DryRun, options.Observe = true, nil
	result := open(ctx, options, nil, func(ctx context.Context, r *run) error {
		r.purpose = purpose
		for _, file := range r.record.Desired().Files() {
			// An interrupted change may have given a file up, and it would pass for someone else's.
			path := r.paths.real(file.Path)
			// What a run could not replace stays, and fails the rehearsal too.
			if now, _ := r.look(path); !file.Keep && r.paths.entry(file.Path) != nil && now.obstacle() == "" {
				_ = r.write(*file, path)
			}
		}
		e, err := r.prepare(graph)
		if err == nil {
			desired, _ = r.execute(ctx, e)
		}
		return err
	})
	return desired, result
}
