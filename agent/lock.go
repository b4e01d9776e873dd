package agent

import (
	"context"
	"os"
	"time"

	"github.com/gofrs/flock"
	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

const (
	lockName  = "lock"
	lockRetry = 20 * time.Millisecond
)

func lockPath(node host.View) string {
	return node.Files.Locate(node.Join(node.Paths.StateDir, lockName))
}

// lock waits for any other run. The kernel releases the lock if the process dies.
func lock(ctx context.Context, node host.Host, log logrus.FieldLogger) (unlock func(), err error) {
	if err := MakeStateDir(node); err != nil {
		return nil, err
	}
	file := flock.New(lockPath(node.View()))
	locked, err := file.TryLock()
	if err == nil && !locked {
		log.Info("waiting for another run to finish")
		if _, err = file.TryLockContext(ctx, lockRetry); err != nil && ctx.Err() != nil {
			return nil, explainStop(ctx, fault.New(fault.Locked, "another run still holds %s", file.Path()).
				Fix("see what it is doing with `agent status`"))
		}
	}
	return func() { _ = file.Unlock() }, diskError(err)
}

// Busy reports whether a run is under way. It creates nothing.
func Busy(node host.View) bool {
	file := flock.New(lockPath(node), flock.SetFlag(os.O_RDONLY))
	defer func() { _ = file.Unlock() }()
	free, err := file.TryRLock()
	return err == nil && !free
}

// MakeStateDir makes sure that the agent's folder exists, and that only root may enter it.
func MakeStateDir(node host.Host) error {
	stateDir, rootOnly := node.Paths.StateDir, host.Attributes{Mode: 0o700}
	if err := makeDirs(node, stateDir, rootOnly.Mode); err != nil {
		return err
	}
	if info, err := node.Files.Stat(stateDir); err == nil && info.Attributes != node.Files.Stored(rootOnly) {
		return diskError(node.Files.Mkdir(stateDir, rootOnly))
	}
	return nil
}
