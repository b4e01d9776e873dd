package store

import (
	"context"

	"github.com/gofrs/flock"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

// ReadToRunActions is Read for a caller that marks actions, each under its own lock. It must save nothing else.
func ReadToRunActions(node host.Host) (*Record, error) {
	r, err := Read(node)
	r.node = node
	return r, err
}

// Each action that has run has a small file, so that recording one costs the same however many there are.
func (r *Record) actionPath(action string) string { return r.path(actions, Digest([]byte(action))) }

// HasRun reports whether the action has succeeded with this definition.
func (r *Record) HasRun(action, definition string) bool {
	content, _ := r.node.Files.ReadFile(r.actionPath(action))
	return string(content) == Digest([]byte(definition))
}

// MarkRun records an action's success.
func (r *Record) MarkRun(action, definition string) error {
	return host.DiskFault(r.markRun(action, Digest([]byte(definition))))
}

// LockAction waits for any other process that is running the action.
func (r *Record) LockAction(ctx context.Context, action string) (unlock func(), err error) {
	if err := r.node.MakeDirs(r.path(actions), 0o700); err != nil {
		return nil, host.DiskFault(err)
	}
	file := flock.New(r.node.Files.Locate(r.actionPath(action) + ".lock"))
	if _, err = file.TryLockContext(ctx, lockRetry); err != nil && ctx.Err() != nil {
		return nil, fault.New(fault.Locked, "another process is still running %s", action)
	}
	return func() { _ = file.Unlock() }, host.DiskFault(err)
}

func (r *Record) markRun(action, digest string) error {
	if err := r.node.MakeDirs(r.path(actions), 0o700); err != nil {
		return err
	}
	return r.node.Files.WriteFile(r.actionPath(action), []byte(digest), private)
}
