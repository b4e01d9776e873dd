package cri

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

// Sandboxes returns the ID of each pod's sandbox, running or not.
func (c Client) Sandboxes(ctx context.Context) ([]string, error) {
	return c.listIDs(ctx, "RuntimeService/ListPodSandbox", nil)
}

// RunningContainers returns their IDs.
func (c Client) RunningContainers(ctx context.Context) ([]string, error) {
	const filter, stateValue, state, running = 1, 2, 1, 1
	return c.listIDs(ctx, "RuntimeService/ListContainers", nested(filter, nested(stateValue, number(state, running))))
}

func (c Client) listIDs(ctx context.Context, method string, request []byte) (ids []string, _ error) {
	const items, id = 1, 1
	reply, err := c.call(ctx, method, request)
	for _, item := range values(reply, items) {
		ids = append(ids, textOf(item, id))
	}
	return ids, err
}

// StopContainers asks all of them to end, and kills those that are left after the grace period.
func (c Client) StopContainers(ctx context.Context, ids []string, grace time.Duration) error {
	const containerID, timeout = 1, 2
	return forEach(ids, func(id string) error {
		request := append(text(containerID, id), number(timeout, uint64(grace.Seconds()))...)
		_, err := c.call(ctx, "RuntimeService/StopContainer", request)
		return err
	})
}

// RemoveSandboxes takes their networks down, and removes them with their containers.
func (c Client) RemoveSandboxes(ctx context.Context, ids []string) error {
	const sandboxID = 1
	return forEach(ids, func(id string) error {
		_, err := c.call(ctx, "RuntimeService/StopPodSandbox", text(sandboxID, id))
		if err == nil {
			_, err = c.call(ctx, "RuntimeService/RemovePodSandbox", text(sandboxID, id))
		}
		return err
	})
}

// forEach works on all at once, and gives the first failure.
func forEach(ids []string, work func(id string) error) error {
	var group errgroup.Group
	for _, id := range ids {
		group.Go(func() error { return work(id) })
	}
	return group.Wait()
}
