package maintenance

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"time"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/retry"
	"azure-node-agent/metadata"
	"azure-node-agent/steps"
)

const (
	attemptTimeout = 10 * time.Second
	// A drain lasts as long as its event, in rounds. One that does not finish in a round is judged and reported.
	drainRound = time.Minute
	// recheck is for a Node that has been deleted and registered again, or edited.
	recheck = 10 * time.Minute
)

// Node is what the loop needs of cluster.Self.
type Node interface {
	Drain(ctx context.Context, purpose cluster.Purpose, show func(cluster.DrainProgress)) error
	Uncordon(ctx context.Context, purposes ...cluster.Purpose) (cluster.Cordon, error)
	ShowVMEvents(ctx context.Context, description string) error
	HideVMEvents(ctx context.Context) error
	WarnOnce(ctx context.Context, subject, reason, message string) error
	Close()
}

// drain empties the node for the events with these IDs, and tells the loop how that goes.
func (l *loop) drain(ctx context.Context, ids string) {
	schedule := retry.Schedule{First: pollEvery, Longest: 5 * time.Second,
		OnRetry: warnOnce(l.Log, "the node is not drained")}
	started := time.Now()
	_ = retry.Do(ctx, schedule, func(ctx context.Context) error {
		var progress cluster.DrainProgress
		err := l.asKubelet(ctx, drainRound, func(ctx context.Context, self Node) error {
			return self.Drain(ctx, cluster.ForMaintenance, func(now cluster.DrainProgress) {
				progress = now
				l.Log.Infof("maintenance: cordoned; %s", now)
			})
		})
		select {
		case l.outcomes <- judge(err, progress, time.Since(started)):
		case <-ctx.Done():
			return nil
		}
		if err != nil && len(progress.Remaining) > 0 {
			_ = l.asKubelet(ctx, attemptTimeout, func(ctx context.Context, self Node) error {
				return self.WarnOnce(ctx, ids, "DrainHeldUp", "The drain for maintenance is held up: "+progress.String())
			})
		}
		return err
	})
}

func judge(err error, progress cluster.DrainProgress, spent time.Duration) outcome {
	switch {
	case err == nil || errors.Is(err, cluster.ErrNotRegistered):
		return drained
	case spent >= drainRound && (len(progress.Remaining) == 0 || progress.IsStuck()):
		return futile
	}
	return unfinished
}

func (l *loop) keepUncordoned(ctx context.Context) {
	l.keep(ctx, "cannot tell whether a cordon for maintenance is left", uncordon)
}

func uncordon(ctx context.Context, self Node) error {
	_, err := self.Uncordon(ctx, cluster.ForMaintenance)
	return err
}

// keepShown gives the Node its condition, and an Event for each event.
func (l *loop) keepShown(ctx context.Context, events []metadata.ScheduledEvent) {
	l.keep(ctx, "cannot show Scheduled Events on the Node", func(ctx context.Context, self Node) error {
		err := self.ShowVMEvents(ctx, describeAll(events))
		for _, event := range events {
			if err == nil {
				err = self.WarnOnce(ctx, event.ID, event.Type+"Scheduled", describe(event))
			}
		}
		return err
	})
}

// Withdraw takes back the cordon and the condition, for a daemon that no longer follows Scheduled Events.
func Withdraw(ctx context.Context, options Options) {
	options.achieve(ctx, "cannot tell whether the Node has marks of maintenance left",
		func(ctx context.Context, self Node) error {
			if err := uncordon(ctx, self); err != nil {
				return err
			}
			return self.HideVMEvents(ctx)
		})
}

type nodeWork func(context.Context, Node) error

// keep is achieve, again and again until the context ends.
func (o Options) keep(ctx context.Context, failure string, work nodeWork) {
	for ctx.Err() == nil {
		o.achieve(ctx, failure, work)
		select {
		case <-ctx.Done():
		case <-time.After(recheck + rand.N(recheck/2)):
		}
	}
}

// achieve repeats the work until it succeeds. A machine that has not joined yet is worth no warning.
func (o Options) achieve(ctx context.Context, failure string, work nodeWork) {
	warn := warnOnce(o.Log, failure)
	schedule := retry.Schedule{First: pollEvery, Longest: 15 * time.Second, OnRetry: func(err error, pause time.Duration) {
		if !errors.Is(err, steps.ErrNoNode) && !kubeapi.IsNotFound(err) {
			warn(err, pause)
		}
	}}
	_ = retry.Do(ctx, schedule, func(ctx context.Context) error { return o.asKubelet(ctx, attemptTimeout, work) })
}

// quiet keeps each attempt from logging the same cause anew.
var quiet = &logrus.Logger{Out: io.Discard, Level: logrus.PanicLevel}

func (o Options) asKubelet(ctx context.Context, timeout time.Duration, work nodeWork) error {
	self, err := o.Connect(quiet)
	if err != nil {
		return err
	}
	defer self.Close()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return work(ctx, self)
}
