package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/retry"
)

const (
	evictionsAtOnce = 8
	// refusalPause is how long a pod whose eviction was refused is left alone.
	refusalPause = 2 * time.Second
	// podsNamed keeps a line about a full node readable.
	podsNamed = 10
	// overdueAfter is counted from the end of a pod's grace period.
	overdueAfter = 20 * time.Second

	ending = "ending"
	// Overdue is the Why of a pod that should have ended by now.
	Overdue = "its grace period is over; kubelet or a finalizer holds it"
)

// DrainProgress is how far a drain has come. Pods are named as namespace/name.
type DrainProgress struct {
	Gone      []string  `json:"gone"`
	Remaining []HeldPod `json:"remaining"`
}

// HeldPod is one that has yet to leave. Why is "ending", or else what holds it up.
type HeldPod struct {
	Pod string `json:"pod"`
	Why string `json:"why"`
}

// IsStuck reports whether pods remain, and none of them because of a disruption budget or a grace period.
func (p DrainProgress) IsStuck() bool {
	return len(p.Remaining) > 0 && !slices.ContainsFunc(p.Remaining, func(pod HeldPod) bool { return pod.Why != Overdue })
}

func (p DrainProgress) String() string {
	line := fmt.Sprintf("%d of %d pods gone", len(p.Gone), len(p.Gone)+len(p.Remaining))
	var held []string
	for _, pod := range p.Remaining[:min(len(p.Remaining), podsNamed)] {
		held = append(held, pod.Pod+" ("+pod.Why+")")
	}
	if more := len(p.Remaining) - podsNamed; more > 0 {
		held = append(held, fmt.Sprintf("and %d more", more))
	}
	if held != nil {
		line += "; waiting for " + strings.Join(held, ", ")
	}
	return line
}

// Drain cordons the Node and evicts its pods, all but those of DaemonSets, mirror pods and finished ones. It returns
// once they are gone. It never overrides a disruption budget or a grace period, and the cordon stays whatever happens.
// show, if set, is told of each change.
func (s Self) Drain(ctx context.Context, purpose Purpose, show func(DrainProgress)) error {
	if err := s.Cordon(ctx, purpose); err != nil {
		return err
	}
	d := drain{Self: s, pods: map[types.UID]*leaver{}, evicted: map[string]bool{}}
	var progress DrainProgress
	schedule := retry.Schedule{First: 100 * time.Millisecond, Longest: time.Second, Growth: 1.2}
	err := retry.Do(ctx, schedule, func(ctx context.Context) error {
		if err := s.retry(ctx, d.look); err != nil {
			return retry.Stop(err)
		}
		d.evictDue(ctx)
		before := progress
		if progress = d.progress(); show != nil && !reflect.DeepEqual(progress, before) {
			show(progress)
		}
		if len(progress.Remaining) > 0 {
			return fmt.Errorf("draining: %s", progress)
		}
		return nil
	})
	switch {
	case err != nil && errors.Is(ctx.Err(), context.Canceled):
		return context.Cause(ctx)
	case err != nil && retry.Ended(ctx) && len(progress.Remaining) > 0:
		return fault.New(fault.Drain, "%s is not drained in time: %s", s.Name, progress).
			Fix("allow more time, or free those pods; the node stays cordoned")
	}
	return err
}

type drain struct {
	Self
	pods map[types.UID]*leaver
	// evicted has the workloads that have lost a pod to this drain.
	evicted map[string]bool
}

// leaver is a pod that must go.
type leaver struct {
	pod
	gone    bool
	why     string
	triedAt time.Time
}

// look brings the pods up to date. The cache may lag, so only an exact list can show that none is left.
func (d *drain) look(ctx context.Context) error {
	if len(d.progress().Remaining) > 0 {
		// A cached list comes in one page, which may be too large.
		if pods, err := d.listPods(ctx, false); err == nil && d.note(pods) > 0 {
			return nil
		}
	}
	pods, err := d.listPods(ctx, true)
	if err == nil {
		d.note(pods)
	}
	return err
}

func (d *drain) note(pods []pod) (remaining int) {
	for _, known := range d.pods {
		known.gone = true
	}
	for _, found := range pods {
		known := d.pods[found.UID]
		// A replacement that ignores the cordon would come back for ever.
		if found.staysInDrain() || known == nil && d.evicted[found.workload()] {
			continue
		}
		if known == nil {
			known = &leaver{}
			d.pods[found.UID] = known
		}
		if known.pod, known.gone = found, false; found.DeletionTimestamp != nil {
			known.why = ending
		}
		remaining++
	}
	return remaining
}

func (d *drain) evictDue(ctx context.Context) {
	var evicting errgroup.Group
	evicting.SetLimit(evictionsAtOnce)
	for _, p := range d.pods {
		if p.gone || p.why == ending || time.Since(p.triedAt) < refusalPause {
			continue
		}
		evicting.Go(func() error {
			switch err := d.evict(ctx, p.pod); {
			case err == nil:
				p.why = ending
			case retry.Ended(ctx):
				p.why = cmp.Or(p.why, "no answer to its eviction")
			default:
				p.why, p.triedAt = whyRefused(err), time.Now()
			}
			return nil
		})
	}
	_ = evicting.Wait()
	for _, p := range d.pods {
		if p.why == ending {
			d.evicted[p.workload()] = true
		}
	}
}

// progress lists the pods that are held up first.
func (d *drain) progress() DrainProgress {
	progress := DrainProgress{Gone: []string{}, Remaining: []HeldPod{}}
	for _, p := range d.pods {
		switch {
		case p.gone:
			progress.Gone = append(progress.Gone, p.String())
		case p.DeletionTimestamp != nil && time.Since(p.DeletionTimestamp.Time) > overdueAfter:
			progress.Remaining = append(progress.Remaining, HeldPod{Pod: p.String(), Why: Overdue})
		default:
			progress.Remaining = append(progress.Remaining, HeldPod{Pod: p.String(), Why: p.why})
		}
	}
	rank := map[string]int{ending: 1}
	slices.Sort(progress.Gone)
	slices.SortFunc(progress.Remaining, func(a, b HeldPod) int {
		return cmp.Or(rank[a.Why]-rank[b.Why], strings.Compare(a.Pod, b.Pod))
	})
	return progress
}
