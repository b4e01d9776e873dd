package pool

import (
	"context"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/retry"
)

const unreadLeases = "pauses and halts are not shown: "

// Ask reads the status once. It does without the Leases for a user who may not read them.
func (q Question) Ask(ctx context.Context, client *kubeapi.Client) (Status, error) {
	nodes, err := cluster.ListNodes(ctx, client, q.Selector)
	if err != nil {
		return Status{}, err
	}
	all, err := kubeapi.List[lease](ctx, client, leases, selectorOf(""))
	status := q.statusOf(nodes, all, time.Time{})
	if kubeapi.IsForbidden(err) {
		status.Warning, err = unreadLeases+err.Error(), nil
	}
	return status, err
}

// Watch passes on the status twice a second until each returns true, and sends nothing but two watches for that.
// It outlasts an API server that is away, and passes on nothing meanwhile. first is what Ask has returned.
func (q Question) Watch(
	ctx context.Context, client *kubeapi.Client, log logrus.FieldLogger, first Status, each func(Status) (done bool),
) error {
	var watches sync.WaitGroup
	defer watches.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	nodes, all := newFeed[cluster.NodeState](), newFeed[lease]()
	watches.Go(func() {
		cancel(nodes.fill(ctx, log, func() error { return cluster.MirrorNodes(ctx, client, q.Selector, nodes.put) }))
	})
	if first.Warning != "" {
		all.put(nil)
	} else {
		watches.Go(func() {
			cancel(all.fill(ctx, log, func() error {
				return kubeapi.Mirror(ctx, client, leases, selectorOf(""), lease.name, all.put)
			}))
		})
	}
	for ticks := time.Tick(500 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticks:
		}
		states, nodesSince := nodes.get()
		if found, since := all.get(); !since.IsZero() && !nodesSince.IsZero() {
			status := q.statusOf(states, found, since)
			if status.Warning = first.Warning; each(status) {
				return nil
			}
		}
	}
}

// fill starts the mirror again whenever it ends, and gives up on what kubeapi.Retry gives up on.
func (f *feed[T]) fill(ctx context.Context, log logrus.FieldLogger, mirror func() error) (err error) {
	for err == nil && ctx.Err() == nil {
		err = kubeapi.Retry(ctx, log, func(context.Context) error {
			err := mirror()
			// The API server ends every watch in the end, which is not worth a warning.
			if since := f.clear(); !since.IsZero() && time.Since(since) > time.Second {
				return nil
			}
			return err
		})
	}
	if retry.Ended(ctx) {
		<-ctx.Done()
	}
	return err
}
