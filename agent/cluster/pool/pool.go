package pool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"azure-node-agent/agent/cluster/kubeapi"
)

const (
	// RenewEvery is long, since each renewal reaches every node that waits.
	RenewEvery = 40 * time.Second
	// silentAfter outlasts two missed renewals, and most reboots.
	silentAfter = 3 * RenewEvery
	// After an outage every slot looks overdue. Its holder gets this long to renew it.
	benefitOfDoubt = 15 * time.Second
)

// Pool is what its Leases say at one moment.
type Pool struct {
	Name   string `json:"name"`
	Paused bool   `json:"paused"`
	// Halts has one for each silent slot too.
	Halts []Halt `json:"halts"`
	Slots []Slot `json:"slots"`

	pause lease
}

// Halt keeps a change from any further node. A change is a revision, or an edit of the cluster's kubelet-config.
type Halt struct {
	Change string `json:"change"`
	Node   string `json:"node"`
	Reason string `json:"reason"`

	lease lease
}

func (h Halt) String() string {
	return fmt.Sprintf("%s is halted, as node %s %s", Spell(h.Change), h.Node, h.Reason)
}

// isSilence reports whether the halt is a silent slot, and so ends if its node comes back.
func (h Halt) isSilence() bool { return h.lease.Spec.Seconds > 0 }

// Slot is held by a node that is changing.
type Slot struct {
	Change string `json:"change"`
	Node   string `json:"node"`
	// Silent is set if the node has stopped renewing it.
	Silent bool `json:"silent"`

	number  int
	overdue bool
	lease   lease
}

// KubeletConfigPrefix starts the name of a change that is no revision.
const KubeletConfigPrefix = "kubelet-config-"

// Spell names a change in a sentence.
func Spell(change string) string {
	if strings.HasPrefix(change, KubeletConfigPrefix) {
		return change
	}
	return "revision " + change
}

// Read asks the API server.
func Read(ctx context.Context, client *kubeapi.Client, name string) (Pool, error) {
	all, err := kubeapi.List[lease](ctx, client, leases, selectorOf(name))
	return poolOf(name, all, time.Time{}), err
}

// poolOf takes Leases that have been watched without a break since a time.
func poolOf(name string, all []lease, watchedSince time.Time) Pool {
	pool := Pool{Name: name, Halts: []Halt{}, Slots: []Slot{}}
	for _, one := range slices.SortedFunc(slices.Values(all), func(a, b lease) int {
		return cmp.Compare(a.name(), b.name())
	}) {
		kind, ours := strings.CutPrefix(one.name(), name+".")
		change, node := oneLine(one.Metadata.Annotations[annotationChange]), oneLine(one.Spec.Holder)
		switch number, err := strconv.Atoi(strings.TrimPrefix(kind, kindSlot)); {
		case !ours:
		case kind == kindPause:
			pool.Paused, pool.pause = true, one
		case strings.HasPrefix(kind, kindHalt):
			reason := oneLine(one.Metadata.Annotations[annotationReason])
			pool.Halts = append(pool.Halts, Halt{strings.TrimPrefix(kind, kindHalt), node, reason, one})
		case strings.HasPrefix(kind, kindSlot) && err == nil:
			slot := Slot{Change: change, Node: node, number: number, lease: one}
			slot.overdue = time.Since(one.Spec.Renewed.Time) > one.duration()
			slot.Silent = slot.overdue && time.Since(watchedSince) > min(benefitOfDoubt, one.duration())
			if pool.Slots = append(pool.Slots, slot); slot.Silent {
				pool.Halts = append(pool.Halts, slot.halt())
			}
		}
	}
	return pool
}

func (s Slot) halt() Halt { return Halt{s.Change, s.Node, "took it and went silent", s.lease} }

// oneLine makes text that any node can write safe for a terminal.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}
