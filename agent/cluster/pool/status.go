package pool

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"azure-node-agent/agent/cluster"
)

// Question is what an operator asks about.
type Question struct {
	// Pool and Selector narrow the Nodes. With neither, those that have no agent are left out.
	Pool, Selector string
	// Revision, if set, is the one that the nodes should have.
	Revision string
}

// Status is how some nodes stand.
type Status struct {
	Nodes   []Node  `json:"nodes"`
	Summary Summary `json:"summary"`
	// Pools has the nodes' pools, with only those halts that concern them.
	Pools []Pool `json:"pools"`
	// Warning says why the pools' Leases could not be read.
	Warning string `json:"warning,omitempty"`
}

// Equal reports whether both would be printed the same.
func (s Status) Equal(other Status) bool {
	ours, _ := json.Marshal(s.Pools)
	theirs, _ := json.Marshal(other.Pools)
	return slices.Equal(s.Nodes, other.Nodes) && bytes.Equal(ours, theirs)
}

// Node is what one says of itself.
type Node struct {
	Name     string `json:"name"`
	Pool     string `json:"pool,omitempty"`
	Ready    bool   `json:"ready"`
	Revision string `json:"revision"`
	// Wanted is a change that the node has read and not finished.
	Wanted  string         `json:"wanted,omitempty"`
	State   cluster.Reason `json:"state"`
	Reason  string         `json:"reason"`
	Version string         `json:"version,omitempty"`
	// Done is set if it is Ready, and has the revision that it should in effect.
	Done bool `json:"done"`

	// isPaced is set if the pool is that of a rollout, and not a label's.
	isPaced    bool
	reportedAt int64
}

// Summary counts nodes.
type Summary struct {
	Nodes     int                    `json:"nodes"`
	Done      int                    `json:"done"`
	States    map[cluster.Reason]int `json:"states"`
	Revisions map[string]int         `json:"revisions"`
}

// poolLabels name the pool of a node that has no rollout, or has not read it yet.
var poolLabels = []string{"agentpool", "kubernetes.azure.com/agentpool"}

func nodeOf(state cluster.NodeState) Node {
	said := state.ConfigStatus()
	node := Node{
		Name: state.Name, Pool: oneLine(said.Pool), Ready: state.IsReady(), Revision: oneLine(said.Revision),
		Wanted: oneLine(said.Wanted), State: cluster.Reason(oneLine(string(said.Reason))),
		Reason: oneLine(said.Message), Version: oneLine(said.Version), isPaced: said.Pool != "",
		reportedAt: state.Applied.LastHeartbeatTime.Unix(),
	}
	for _, label := range poolLabels {
		node.Pool = cmp.Or(node.Pool, state.Labels[label])
	}
	if node.State == "" {
		node.State, node.Reason = cluster.Unreported, "no agent has written to this Node"
	}
	return node
}

func (q Question) statusOf(states []cluster.NodeState, all []lease, watchedSince time.Time) Status {
	status := Status{Nodes: []Node{}, Pools: []Pool{}}
	for _, state := range states {
		node := nodeOf(state)
		if node.Pool == q.Pool && q.Pool != "" || q.Pool == "" && (q.Selector != "" || node.State != cluster.Unreported) {
			status.Nodes = append(status.Nodes, node)
		}
	}
	slices.SortFunc(status.Nodes, func(a, b Node) int {
		return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Name, b.Name))
	})
	byPool := map[string][]*Node{}
	for i, node := range status.Nodes {
		byPool[node.Pool] = append(byPool[node.Pool], &status.Nodes[i])
	}
	status.Summary = Summary{Nodes: len(status.Nodes), States: map[cluster.Reason]int{}, Revisions: map[string]int{}}
	for _, name := range slices.Sorted(maps.Keys(byPool)) {
		nodes := byPool[name]
		goal := q.Revision
		if goal == "" && name != "" {
			goal = newest(nodes)
		}
		for _, node := range nodes {
			node.Done = node.Ready && node.State == cluster.Applied && node.Revision == cmp.Or(goal, node.Revision)
			status.Summary.count(*node)
		}
		if name != "" {
			pool := poolOf(name, all, watchedSince)
			pool.Halts = slices.DeleteFunc(pool.Halts, func(halt Halt) bool { return !halt.concerns(nodes, q.Revision) })
			status.Pools = append(status.Pools, pool)
		}
	}
	return status
}

// newest guesses where a pool is going: to the revision that most nodes want, or else to the one reported last.
func newest(nodes []*Node) string {
	wanted := map[string]int{}
	for _, node := range nodes {
		if node.Wanted != "" && !strings.HasPrefix(node.Wanted, KubeletConfigPrefix) {
			wanted[node.Wanted]++
		}
	}
	if len(wanted) > 0 {
		return commonestFirst(wanted)[0]
	}
	return slices.MaxFunc(nodes, func(a, b *Node) int { return cmp.Compare(a.reportedAt, b.reportedAt) }).Revision
}

func commonestFirst[K ~string](counts map[K]int) []K {
	return slices.SortedFunc(maps.Keys(counts), func(a, b K) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
}

// concerns leaves out the halt of a change that every node has left behind. It stays, in case that comes back.
func (h Halt) concerns(nodes []*Node, revision string) bool {
	return h.isSilence() || h.Change == revision ||
		slices.ContainsFunc(nodes, func(node *Node) bool {
			return node.Wanted == h.Change || node.State == cluster.Halted && strings.Contains(node.Reason, h.Change)
		})
}

func (s *Summary) count(node Node) {
	s.States[node.State]++
	if node.Revision != "" {
		s.Revisions[node.Revision]++
	}
	if node.Done {
		s.Done++
	}
}

func (s Summary) String() string {
	line := fmt.Sprintf("%d of %d nodes done", s.Done, s.Nodes)
	if s.Nodes > 0 {
		line += "; " + spellCounts(s.States, "%d %s")
	}
	if len(s.Revisions) > 0 {
		line += "; " + spellCounts(s.Revisions, "%d on %s")
	}
	return line
}

func spellCounts[K ~string](counts map[K]int, format string) string {
	var parts []string
	for _, key := range commonestFirst(counts) {
		parts = append(parts, fmt.Sprintf(format, counts[key], key))
	}
	return strings.Join(parts, ", ")
}
