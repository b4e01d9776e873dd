package pool

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"azure-node-agent/agent/cluster"
)

// nodesOf reads "REVISION STATE [WANTED]" for each node of pool1. The revision "down" is for one that is not Ready.
func nodesOf(text string) (states []cluster.NodeState) {
	for i, one := range strings.Split(text, ",") {
		words := append(strings.Fields(one), "")
		state := cluster.NodeState{Exists: true}
		state.Name, state.Labels = fmt.Sprint("node", i), map[string]string{"agentpool": "pool1"}
		state.Annotations = map[string]string{"azure-node-agent/revision": words[0], "azure-node-agent/wanted": words[2]}
		state.Applied.Reason, state.Applied.Message = words[1], "it is "+words[1]
		if words[0] != "down" {
			state.Ready.Status = corev1.ConditionTrue
		}
		states = append(states, state)
	}
	return states
}

func TestWait(t *testing.T) {
	const goesOn, succeeds = "goes on", "<nil>"
	// The statuses of a test come a minute apart, and the last one twice.
	for name, test := range map[string]struct {
		revision, statuses, halt, want string
	}{
		"all done":                  {"b", "a Applied, a Applied | b Applied, b Applied", "", succeeds},
		"nobody has read it yet":    {"b", "a Applied, a Applied", "", goesOn},
		"one is soaking":            {"b", "b Applied, b Soaking b", "", goesOn},
		"one is not Ready":          {"down", "down Applied", "", goesOn},
		"no revision, and agreed":   {"", "a Applied, a Applied", "", succeeds},
		"no revision, and mixed":    {"", "b Applied, a Applied", "", goesOn},
		"halted":                    {"b", "a Applied, a Applied", "b", "revision b is halted"},
		"halted, with no revision":  {"", "a Halted b, a Applied", "b", "revision b is halted"},
		"halted, but run by hand":   {"b", "b Applied, b Applied", "b", succeeds},
		"a halt that is corrected":  {"c", "a Halted b, a RolledBack b", "b", goesOn},
		"a halt that is left":       {"", "a Applied, a Waiting c", "b", goesOn},
		"a halted kubelet-config":   {"a", "a Halted kubelet-config-1", "kubelet-config-1", "kubelet-config-1 is halted"},
		"rolled back, unpaced":      {"b", "a Applied, a RolledBack b", "", "node node1 is RolledBack"},
		"a failure that passes":     {"b", "a Failed b | a Waiting b", "", goesOn},
		"an earlier invalid config": {"b", "a InvalidConfig", "", goesOn},
		"a new invalid config":      {"b", "a Applied | a InvalidConfig", "", "node node0 is InvalidConfig"},
		"not in effect, so far":     {"b", "b NotInEffect, a Waiting b", "", goesOn},
		"not in effect, in the end": {"b", "b NotInEffect, b Applied", "", "node node0 is NotInEffect"},
	} {
		wait, now, got := Wait{Question: Question{Pool: "pool1", Revision: test.revision}}, time.Now(), goesOn
		statuses := strings.Split(test.statuses, "|")
		for _, nodes := range append(statuses, statuses[len(statuses)-1]) {
			now = now.Add(time.Minute)
			status := wait.statusOf(nodesOf(nodes), []lease{haltOf(cmp.Or(test.halt, "long-ago"))}, time.Time{})
			if over, err := wait.Judge(status, now); over {
				got = fmt.Sprint(err)
				break
			}
		}
		if !strings.HasPrefix(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestStatusSelects(t *testing.T) {
	states := nodesOf("a Applied, b Applied, b Applied")
	states[1].Annotations["azure-node-agent/pool"] = "pool2"
	states[2].Applied.Reason = ""
	for question, want := range map[Question]string{
		{}:                "2 of 2 nodes done; 2 Applied; 1 on a, 1 on b",
		{Pool: "pool2"}:   "1 of 1 nodes done; 1 Applied; 1 on b",
		{Pool: "pool1"}:   "1 of 2 nodes done; 1 Applied, 1 Unreported; 1 on a, 1 on b",
		{Pool: "pool3"}:   "0 of 0 nodes done",
		{Selector: "any"}: "2 of 3 nodes done; 2 Applied, 1 Unreported; 2 on b, 1 on a",
	} {
		if got := question.statusOf(states, nil, time.Time{}).Summary.String(); got != want {
			t.Errorf("%+v: got %q, want %q", question, got, want)
		}
	}
}
