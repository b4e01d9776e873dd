package pool

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/fault"
)

// A failure with no halt must last this long: the node may be about to try again, or to see that the pool was resumed.
const secondChance = 10 * time.Second

// Wait decides, from one status after another, when a change has ended.
type Wait struct {
	Question
	// atFirst has each node's first reason, which may be about an earlier config.
	atFirst      map[string]string
	failingSince time.Time
}

// Judge returns whether the wait is over, and why the change has failed if it has.
func (w *Wait) Judge(status Status, now time.Time) (over bool, _ error) {
	if w.atFirst == nil {
		w.atFirst = map[string]string{}
		for _, node := range status.Nodes {
			w.atFirst[node.Name] = node.Reason
		}
	}
	if len(status.Nodes) > 0 && status.Summary.Done == len(status.Nodes) {
		return true, nil
	}
	for _, pool := range status.Pools {
		for _, halt := range pool.Halts {
			if w.isHeldUpBy(halt, status.Nodes) {
				return true, fault.New(fault.Rollout, "%s", halt).
					Fix("correct the config, or try it again with `agent pool resume %s`", pool.Name)
			}
		}
	}
	i := slices.IndexFunc(status.Nodes, w.hasFailed)
	if !slices.ContainsFunc(status.Nodes, w.isOnItsWay) && i < 0 {
		i = slices.IndexFunc(status.Nodes, func(node Node) bool { return !node.Done })
	}
	switch {
	case i < 0:
		w.failingSince = time.Time{}
	case w.failingSince.IsZero():
		w.failingSince = now
	case now.Sub(w.failingSince) >= secondChance:
		node := status.Nodes[i]
		return true, fault.New(fault.Rollout, "node %s is %s: %s", node.Name, node.State, node.Reason)
	}
	return false, nil
}

// isAwaited leaves out a revision that a node still wants only because it has not read the newer one.
func (w *Wait) isAwaited(node Node) bool {
	return node.Wanted != "" && (w.Revision == "" || node.Wanted == w.Revision ||
		node.Revision == w.Revision && strings.HasPrefix(node.Wanted, KubeletConfigPrefix))
}

func (w *Wait) isHeldUpBy(halt Halt, nodes []Node) bool {
	return halt.Change == w.Revision ||
		slices.ContainsFunc(nodes, func(node Node) bool { return node.Wanted == halt.Change && w.isAwaited(node) })
}

func (w *Wait) hasFailed(node Node) bool {
	if node.State == cluster.InvalidConfig && node.Wanted == "" {
		// A config that is invalid has no revision to go by.
		return w.Revision == "" || w.atFirst[node.Name] != node.Reason
	}
	failures := []cluster.Reason{cluster.InvalidConfig, cluster.Failed, cluster.RolledBack, cluster.Halted}
	return slices.Contains(failures, node.State) && w.isAwaited(node)
}

// isOnItsWay is false for a node that has the revision, and whose checks say that it is not in effect.
func (w *Wait) isOnItsWay(node Node) bool {
	return !node.Done && (node.State != cluster.NotInEffect || w.Revision != "" && node.Revision != w.Revision)
}

// Outstanding says what a wait that has run out of time was waiting for.
func (s Status) Outstanding() string {
	i := slices.IndexFunc(s.Nodes, func(node Node) bool { return !node.Done })
	if i < 0 {
		return "no node is left"
	}
	node := s.Nodes[i]
	why := "is " + string(node.State) + ": " + node.Reason
	if !node.Ready {
		why = "is not Ready"
	} else if node.State == cluster.Applied {
		why = "is on revision " + node.Revision + ", and has read no other"
	}
	return fmt.Sprintf("%d of %d nodes are not done; %s %s", len(s.Nodes)-s.Summary.Done, len(s.Nodes), node.Name, why)
}
