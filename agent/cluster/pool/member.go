package pool

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/cluster/kubeapi"
)

// Member is one node that wants one change.
type Member struct {
	// Client is kubelet's.
	Client             *kubeapi.Client
	Node, Pool, Change string
	Edit               Edit
	MaxUnavailable     int
	// Replaced is the change that the node wanted before this one.
	Replaced string
}

// Edit tells that two nodes want the same change, although a layer of their own gives them different revisions.
type Edit struct {
	// Digest stands for the settings that change.
	Digest string `json:"digest"`
	// Since is the Unix time at which the node took its present revision.
	Since int64 `json:"since"`
}

// wants reports whether a slot or a halt is about this node's change. The same edit may well work on top of a revision
// that the node has taken since, or be the correction for a node that lags behind.
func (m Member) wants(change string, about lease) bool {
	return change == m.Change || m.Edit.Digest != "" && about.edit() == m.Edit.Digest && change != m.Replaced &&
		about.Metadata.CreationTimestamp.Unix() >= m.Edit.Since
}

func (m Member) annotations() map[string]string {
	return map[string]string{annotationChange: m.Change, annotationEdit: m.Edit.Digest}
}

// asAccount is for the Leases. Whatever RBAC grants, the NodeRestriction admission plugin lets a node's own user write
// no Lease but its heartbeat.
func (m Member) asAccount() *kubeapi.Client {
	return m.Client.As("system:serviceaccount:azure-node-agent:rollout")
}

// Hold is why a node may not make its change now. The zero value is the lack of a free slot.
type Hold struct {
	Halted bool
	Why    string
}

// hold leaves the number of slots aside. It returns nil if nothing else is in the way.
func (m Member) hold(pool Pool) *Hold {
	for _, halt := range pool.Halts {
		// Its own silence is over.
		if m.wants(halt.Change, halt.lease) && (halt.Node != m.Node || !halt.isSilence()) {
			return &Hold{Halted: true, Why: halt.String()}
		}
	}
	if pool.Paused {
		return &Hold{Why: "the pool is paused"}
	}
	mayGoSilent := func(s Slot) bool { return s.overdue && m.wants(s.Change, s.lease) && !m.holds(s) }
	if slices.ContainsFunc(pool.Slots, mayGoSilent) {
		return &Hold{}
	}
	return nil
}

func (m Member) holds(slot Slot) bool { return slot.Node == m.Node }

// isFull counts the other nodes that are changing, whatever maxUnavailable their configs have.
func (m Member) isFull(pool Pool) bool {
	others := slices.DeleteFunc(slices.Clone(pool.Slots), func(s Slot) bool { return s.Silent || m.holds(s) })
	return len(others) >= m.MaxUnavailable
}

// offer returns a slot to take: a free one, or else one whose node went silent over another change.
func (m Member) offer(pool Pool) (Slot, *Hold) {
	if hold := m.hold(pool); hold != nil {
		return Slot{}, hold
	}
	if m.isFull(pool) {
		return Slot{}, &Hold{}
	}
	var silent Slot
	for tried, first := 0, rand.IntN(m.MaxUnavailable); tried < m.MaxUnavailable; tried++ {
		number := (first + tried) % m.MaxUnavailable
		i := slices.IndexFunc(pool.Slots, func(slot Slot) bool { return slot.number == number })
		if i < 0 {
			return Slot{number: number}, nil
		} else if pool.Slots[i].Silent {
			silent = pool.Slots[i]
		}
	}
	return silent, nil
}

// headStart is the pause before a try for a free slot. Few nodes draw a short one, however many wait, so the
// rest see the slot go before they ask for it.
func headStart() time.Duration {
	const longest, mostNodes = 700 * time.Millisecond, 5000
	return time.Duration(float64(longest) * max(0, 1+math.Log(rand.Float64())/math.Log(mostNodes)))
}

// Take watches the pool until this node has a slot. It tells held why it waits, and calls trying before each
// request that may leave the node with one. After an error it may be called again.
func (m Member) Take(ctx context.Context, held func(Hold), trying func()) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var (
		watch = newFeed[lease]()
		turn  <-chan time.Time
	)
	go func() { cancel(kubeapi.Mirror(ctx, m.asAccount(), leases, selectorOf(m.Pool), lease.name, watch.put)) }()
	look := func() Pool { all, since := watch.get(); return poolOf(m.Pool, all, since) }
	// A slot goes silent with no event. Looking for that sends nothing.
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-watch.changed:
		case <-ticks:
		case <-turn:
			turn = nil
			trying()
			if taken, err := m.try(ctx, look); taken || err != nil {
				return err
			}
		}
		if _, since := watch.get(); since.IsZero() {
			continue
		}
		pool := look()
		if slices.ContainsFunc(pool.Slots, m.holds) {
			trying()
			return nil
		}
		if _, hold := m.offer(pool); hold != nil {
			turn = nil
			held(*hold)
		} else if turn == nil {
			turn = time.After(headStart())
		}
	}
}

func (m Member) try(ctx context.Context, look func() Pool) (taken bool, _ error) {
	node, err := cluster.GetNode(ctx, m.Client, m.Node)
	slot, hold := m.offer(look())
	if err != nil || hold != nil {
		return false, err
	}
	if slot.Silent {
		// The slot is all that halts its change so far.
		if err = m.record(ctx, slot.halt(), slot.lease.edit()); err == nil {
			err = slot.lease.remove(ctx, m.asAccount())
		}
	}
	if err == nil {
		err = m.asAccount().Create(ctx, leases, m.slotLease(slot.number, node), nil)
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		return false, nil
	}
	return err == nil, err
}

func (m Member) slotLease(number int, node cluster.NodeState) lease {
	slot := newLease(m.Pool, kindSlot+strconv.Itoa(number))
	slot.Metadata.Annotations = m.annotations()
	if node.Exists {
		// The cluster's garbage collector then frees the slot of a deleted VM, and no node need read another's Node.
		slot.Metadata.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "Node", Name: m.Node, UID: node.UID},
		}
	}
	slot.Spec.Holder, slot.Spec.Seconds, slot.Spec.Renewed = m.Node, int32(silentAfter.Seconds()), metav1.NowMicro()
	return slot
}

// own reads the pool, and this node's slots in it.
func (m Member) own(ctx context.Context) (Pool, []Slot, error) {
	pool, err := Read(ctx, m.asAccount(), m.Pool)
	return pool, slices.DeleteFunc(slices.Clone(pool.Slots), func(slot Slot) bool { return !m.holds(slot) }), err
}

// Confirm is the last word before a change, since a watch may lag. It returns nil if the node has a slot and
// nothing is in the way. The slot is then for this change, whichever it was taken for.
func (m Member) Confirm(ctx context.Context) (*Hold, error) {
	pool, own, err := m.own(ctx)
	switch hold := m.hold(pool); {
	case err != nil || hold != nil:
		return hold, err
	case len(own) == 0 || m.isFull(pool):
		return &Hold{}, nil
	case own[0].Change == m.Change && time.Since(own[0].lease.Spec.Renewed.Time) < RenewEvery:
		return nil, nil
	}
	return nil, m.renew(ctx, own[0], m.annotations())
}

// Renew shows that the node is alive. It does nothing if the node has lost its slot.
func (m Member) Renew(ctx context.Context) error {
	_, own, err := m.own(ctx)
	if err != nil || len(own) == 0 {
		return err
	}
	return m.renew(ctx, own[0], nil)
}

func (m Member) renew(ctx context.Context, slot Slot, annotations map[string]string) error {
	var patch lease
	patch.Metadata.ResourceVersion = slot.lease.Metadata.ResourceVersion
	patch.Metadata.Annotations = annotations
	patch.Spec.Renewed = metav1.NowMicro()
	return m.asAccount().Patch(ctx, slot.lease.path(), patch)
}

// Release frees the node's slot, if it has one.
func (m Member) Release(ctx context.Context) error {
	_, own, err := m.own(ctx)
	for _, slot := range own {
		err = errors.Join(err, slot.lease.remove(ctx, m.asAccount()))
	}
	return err
}

// Halt keeps the change from every other node. The first cause stays.
func (m Member) Halt(ctx context.Context, cause string) error {
	return m.record(ctx, Halt{Change: m.Change, Node: m.Node, Reason: "failed with it: " + cause}, m.Edit.Digest)
}

func (m Member) record(ctx context.Context, h Halt, edit string) error {
	const longest = 800
	halt := newLease(m.Pool, kindHalt+h.Change)
	halt.Spec.Holder = h.Node
	halt.Metadata.Annotations = map[string]string{
		annotationReason: strings.ToValidUTF8(h.Reason[:min(len(h.Reason), longest)], ""), annotationEdit: edit,
	}
	return halt.ensure(ctx, m.asAccount())
}
