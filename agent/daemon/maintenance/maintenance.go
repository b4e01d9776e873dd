// Package maintenance acts on Azure's Scheduled Events: it shows them on the Node, drains before them, approves
// them, and uncordons afterwards. It keeps nothing on the disk, since IMDS and the Node say all after a restart.
package maintenance

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/retry"
	"azure-node-agent/metadata"
)

// Options describes the loop.
type Options struct {
	Config config.Maintenance
	IMDS   *metadata.Client
	// Connect is called for each piece of work, because kubelet rotates its credentials.
	Connect func(logrus.FieldLogger) (Node, error)
	Log     logrus.FieldLogger
}

// loop decides, and never waits: each request to IMDS or the API server runs in the background.
type loop struct {
	Options
	policy policy
	// events are those of the latest list that name this VM.
	events []metadata.ScheduledEvent
	// outcome is that of the drain which the cordon job is on.
	outcome                  outcome
	outcomes                 chan outcome
	cordon, notice, approval job
}

// Run works until the context ends. It leaves the Node as it is then, since the event may be what ends the daemon.
func Run(ctx context.Context, options Options) {
	vm, err := askName(ctx, options)
	if err != nil {
		return
	}
	l := &loop{Options: options, policy: policy{options.Config, vm}, outcomes: make(chan outcome)}
	defer func() {
		for _, j := range []*job{&l.cordon, &l.notice, &l.approval} {
			j.end()
		}
	}()
	poller := newPoller(l.IMDS, l.Log)
	poller.ask(ctx)
	for ticks := time.Tick(pollEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			poller.ask(ctx)
			continue
		case l.outcome = <-l.outcomes:
		case got := <-poller.answers:
			if ctx.Err() == nil && poller.accept(got) {
				l.note(got.events)
			}
		}
		// Before the first list, a cordon from the last boot may still be needed.
		if !poller.latest.IsZero() {
			l.act(ctx)
		}
	}
}

// askName gets the name that events go by, which in a scale set is not the Node's. It fails only when ctx ends.
func askName(ctx context.Context, options Options) (string, error) {
	schedule := retry.Schedule{First: pollEvery, Longest: longestAbsence, OnRetry: warnOnce(options.Log,
		"Scheduled Events are not followed until IMDS names this VM")}
	return retry.Value(ctx, schedule, func(ctx context.Context) (string, error) {
		vm, err := options.IMDS.Instance(ctx)
		if err != nil {
			return "", err
		} else if vm.Name == "" {
			return "", errors.New("the answer lacks compute.name")
		}
		return vm.Name, nil
	})
}

// note keeps this VM's events, and logs what is new.
func (l *loop) note(listed []metadata.ScheduledEvent) {
	events := slices.DeleteFunc(listed, func(e metadata.ScheduledEvent) bool { return !e.Names(l.policy.vm) })
	for _, event := range events {
		text := describe(event)
		if !slices.ContainsFunc(l.events, func(old metadata.ScheduledEvent) bool { return describe(old) == text }) {
			l.Log.Infof("maintenance: %s", text)
		}
	}
	for _, old := range l.events {
		if !slices.ContainsFunc(events, func(e metadata.ScheduledEvent) bool { return strings.EqualFold(e.ID, old.ID) }) {
			l.Log.Infof("maintenance: %s %s is over or cancelled", old.Type, old.ID)
		}
	}
	l.events = events
}

// act sets each job's goal.
func (l *loop) act(ctx context.Context) {
	var due, toApprove []string
	events, now := l.events, time.Now()
	for _, event := range events {
		if l.policy.drainsNow(event, now) {
			due = append(due, event.ID)
		}
	}
	slices.Sort(due)
	// Each event gets a drain of its own: pods may have come since the last.
	if goal := strings.Join(due, ", "); goal == "" {
		l.cordon.pursue(ctx, goal, l.keepUncordoned)
	} else if goal != l.cordon.goal {
		l.outcome = unfinished
		l.cordon.pursue(ctx, goal, func(ctx context.Context) { l.drain(ctx, goal) })
	}
	l.notice.pursue(ctx, describeAll(events), func(ctx context.Context) { l.keepShown(ctx, events) })

	for _, event := range events {
		drain := unfinished
		if slices.Contains(due, event.ID) {
			drain = l.outcome
		}
		if l.policy.approves(event, drain) {
			toApprove = append(toApprove, event.ID)
		}
	}
	l.approval.pursue(ctx, strings.Join(toApprove, ", "), func(ctx context.Context) { l.approve(ctx, toApprove) })
}

func (l *loop) approve(ctx context.Context, ids []string) {
	schedule := retry.Schedule{First: pollEvery, Longest: 5 * time.Second,
		OnRetry: warnOnce(l.Log, "cannot approve an event")}
	for _, id := range ids {
		err := retry.Do(ctx, schedule, func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
			defer cancel()
			return l.IMDS.ApproveEvent(ctx, id)
		})
		if err == nil {
			l.Log.Infof("maintenance: approved %s", id)
		}
	}
}

// warnOnce logs the first failure of a piece of work that is then repeated.
func warnOnce(log logrus.FieldLogger, what string) func(error, time.Duration) {
	var once sync.Once
	return func(err error, _ time.Duration) { once.Do(func() { log.Warnf("%s: %v; trying again", what, err) }) }
}
