package store

import (
	"context"
	"os"
	"time"

	"github.com/gofrs/flock"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

// The kernel releases both locks if their process dies.
const (
	// lockName is held by the one run that may write.
	lockName = "lock"
	// giveWayName is held by those who want that run to end if it is stuck.
	giveWayName = "give-way"
	lockRetry   = 20 * time.Millisecond
)

func lockFile(node host.View, name string, options ...flock.Option) *flock.Flock {
	return flock.New(node.Files.Locate(node.Join(node.Paths.StateDir, name)), options...)
}

// Lock waits for any other run. If there is one, it calls meanwhile with a context that ends with the wait.
func Lock(ctx context.Context, node host.Host, meanwhile func(context.Context)) (unlock func(), err error) {
	if err := MakeDir(node); err != nil {
		return nil, err
	}
	file := lockFile(node.View(), lockName)
	locked, err := file.TryLock()
	if err == nil && !locked {
		waiting, done := context.WithCancel(ctx)
		defer done()
		go meanwhile(waiting)
		if _, err = file.TryLockContext(ctx, lockRetry); err != nil && ctx.Err() != nil {
			return nil, fault.New(fault.Locked, "another run still holds %s", file.Path()).
				Fix("see what it is doing with `agent status`")
		}
	}
	return func() { _ = file.Unlock() }, host.DiskFault(err)
}

// AskToGiveWay asks the run under way to end if it is stuck, until the context ends.
func AskToGiveWay(ctx context.Context, node host.View) {
	file := lockFile(node, giveWayName)
	defer func() { _ = file.Unlock() }()
	_, _ = file.TryRLockContext(ctx, lockRetry)
	<-ctx.Done()
}

// AskedToGiveWay reports whether anyone is asking that now.
func AskedToGiveWay(node host.View) bool {
	file := lockFile(node, giveWayName, flock.SetFlag(os.O_RDWR))
	defer func() { _ = file.Unlock() }()
	free, err := file.TryLock()
	return err == nil && !free
}

// Busy reports whether a run is under way. It creates nothing.
func Busy(node host.View) bool {
	file := lockFile(node, lockName, flock.SetFlag(os.O_RDONLY))
	defer func() { _ = file.Unlock() }()
	free, err := file.TryRLock()
	return err == nil && !free
}
