package pool

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"azure-node-agent/agent/cluster"
)

func slotOf(number int, node, change string, age time.Duration) lease {
	slot := Member{Node: node, Pool: "pool1", Change: change}.slotLease(number, cluster.NodeState{})
	slot.Spec.Renewed = metav1.NewMicroTime(time.Now().Add(-age))
	return slot
}

func haltOf(change string) lease {
	halt := newLease("pool1", kindHalt+change)
	halt.Spec.Holder, halt.Metadata.Annotations = "a", map[string]string{annotationReason: "failed\x1b[2J\nbadly"}
	return halt
}

// ofEdit makes the Lease one of that age, about the edit that the test's member wants.
func ofEdit(l lease, age time.Duration) lease {
	l.Metadata.Annotations[annotationEdit] = "edit"
	l.Metadata.CreationTimestamp = metav1.NewTime(time.Now().Add(-age))
	return l
}

func TestOffer(t *testing.T) {
	const full, dead = "{false }", time.Hour
	for name, test := range map[string]struct {
		leases  []lease
		watched time.Duration
		want    string
	}{
		"a free slot":           {leases: []lease{slotOf(0, "a", "new", 0)}, want: "slot 1"},
		"none":                  {leases: []lease{slotOf(0, "a", "new", 0), slotOf(1, "b", "old", 0)}, want: full},
		"a larger limit's slot": {leases: []lease{slotOf(0, "a", "new", 0), slotOf(7, "b", "old", 0)}, want: full},
		"a pause":               {leases: []lease{newLease("pool1", kindPause)}, want: "{false the pool is paused}"},
		"another pool's pause":  {leases: []lease{newLease("pool", kindPause), slotOf(0, "a", "new", 0)}, want: "slot 1"},
		"a halt, made printable": {
			leases: []lease{haltOf("new")}, want: "{true revision new is halted, as node a failed [2J badly}"},
		"another revision's halt": {leases: []lease{haltOf("old"), slotOf(1, "a", "new", 0)}, want: "slot 0"},
		"a halt of the same edit": {
			leases: []lease{ofEdit(haltOf("other"), 0)}, want: "{true revision other is halted, as node a failed [2J badly}"},
		"one that this change corrects": {
			leases: []lease{ofEdit(haltOf("bad"), 0), slotOf(1, "a", "new", 0)}, want: "slot 0"},
		"one from before the node's revision": {
			leases: []lease{ofEdit(haltOf("other"), 3*dead), slotOf(1, "a", "new", 0)}, want: "slot 0"},
		"a node that the same edit silenced": {leases: []lease{ofEdit(slotOf(0, "a", "other", dead), dead)},
			watched: time.Minute, want: "{true revision other is halted, as node a took it and went silent}"},
		"a silent node": {leases: []lease{slotOf(0, "a", "new", dead)}, watched: time.Minute,
			want: "{true revision new is halted, as node a took it and went silent}"},
		"one that may renew after an outage": {leases: []lease{slotOf(0, "a", "new", dead)}, want: full},
		"one that another revision silenced": {
			leases: []lease{slotOf(0, "a", "new", 0), slotOf(1, "b", "old", dead)}, watched: time.Minute, want: "slot 1"},
	} {
		member := Member{Node: "me", Pool: "pool1", Change: "new", Replaced: "bad", MaxUnavailable: 2}
		member.Edit = Edit{Digest: "edit", Since: time.Now().Add(-2 * dead).Unix()}
		slot, hold := member.offer(poolOf("pool1", test.leases, time.Now().Add(-test.watched)))
		got := fmt.Sprint("slot ", slot.number)
		if hold != nil {
			got = fmt.Sprint(*hold)
		}
		if got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
