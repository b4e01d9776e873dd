package cluster

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestOnlyTheAgentsLabelsChange(t *testing.T) {
	type labels = map[string]string
	node := Node{
		Wanted:     Marks{Labels: labels{"kept": "1", "changed": "2", "empty": ""}},
		Registered: Marks{Labels: labels{"kept": "1", "changed": "1", "dropped": "1", "gone": "1"}},
	}
	node.Labels = labels{"kept": "1", "changed": "1", "dropped": "1", "theirs": "1"}
	if got, want := node.LabelChanges().String(), "changed=2 dropped- empty="; got != want {
		t.Errorf("by kubelet's flags: got %q, want %q", got, want)
	}
	// The agent removed it once, and someone has put it back.
	node.Annotations = labels{annotationLabels: "changed kept"}
	if got, want := node.LabelChanges().String(), "changed=2 empty="; got != want {
		t.Errorf("by the annotation: got %q, want %q", got, want)
	}
}

func TestTaintChanges(t *testing.T) {
	onNode := []corev1.Taint{{Key: "a", Value: "1", Effect: "NoSchedule"}, {Key: "theirs", Effect: "NoExecute"}}
	for _, c := range []struct{ name, seen, wanted, want string }{
		{"unchanged", "a=1:NoSchedule", "a=1:NoSchedule", ""},
		{"lifted", "a=1:NoSchedule b:NoSchedule", "a=1:NoSchedule b:NoSchedule", ""},
		{"lifted and dropped", "b:NoSchedule", "", ""},
		{"added", "", "b:NoSchedule", "b:NoSchedule"},
		{"added by hand too", "", "a=1:NoSchedule", ""},
		{"changed", "a=1:NoSchedule", "a=2:NoSchedule", "a=2:NoSchedule"},
		{"dropped", "a=1:NoSchedule", "", "a:NoSchedule-"},
	} {
		node := Node{Wanted: Marks{Taints: strings.Fields(c.wanted)}}
		node.Taints, node.Annotations = onNode, map[string]string{annotationTaints: c.seen}
		if got := strings.Join(node.TaintChanges(), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
