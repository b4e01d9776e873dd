package display

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/cluster/pool"
)

// Pool prints a row for each node, and then the summary.
func Pool(out io.Writer, status pool.Status) {
	s := styleOf(out)
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "NODE\tPOOL\tREADY\tREVISION\tSTATE\tREASON")
	for _, node := range status.Nodes {
		fmt.Fprintf(columns, "%s\t%s\t%s\t%s\t%s\t%s\n", node.Name, cmp.Or(node.Pool, "-"),
			map[bool]string{true: "yes", false: "no"}[node.Ready], cmp.Or(node.Revision, "-"), node.State, node.Reason)
	}
	_ = columns.Flush()
	heading, rows, _ := strings.Cut(table.String(), "\n")
	fmt.Fprintln(out, heading)
	for i, row := range strings.Split(rows, "\n")[:len(status.Nodes)] {
		fmt.Fprintln(out, s.paint(nodeColour(status.Nodes[i]), row))
	}
	fmt.Fprintf(out, "\n%s\n", strings.Join(poolSummary(status), "\n"))
}

func nodeColour(node pool.Node) string {
	switch node.State {
	case cluster.Draining, cluster.Applying, cluster.Soaking:
		return cyan
	case cluster.InvalidConfig, cluster.Failed, cluster.RolledBack, cluster.NotInEffect:
		return red
	case cluster.Halted:
		return yellow
	default:
		return ""
	}
}

func poolSummary(status pool.Status) []string {
	const barWidth = 20
	done := barWidth * status.Summary.Done / max(1, status.Summary.Nodes)
	bar := strings.Repeat("#", done) + strings.Repeat(".", barWidth-done)
	lines := []string{fmt.Sprintf("[%s] %s", bar, status.Summary)}
	for _, one := range status.Pools {
		if one.Paused {
			lines = append(lines, "pool "+one.Name+" is paused")
		}
		for _, halt := range one.Halts {
			lines = append(lines, fmt.Sprintf("in pool %s, %s", one.Name, halt))
		}
	}
	return lines
}

// PoolNews prints what differs between two statuses, each line with the time. withNodes adds each node's own news.
func PoolNews(out io.Writer, before, status pool.Status, withNodes bool) {
	s, known := styleOf(out), map[string]pool.Node{}
	say := func(line string) { fmt.Fprintln(out, s.paint(dim, time.Now().Format(time.TimeOnly)), line) }
	for _, node := range before.Nodes {
		known[node.Name] = node
	}
	for _, node := range status.Nodes {
		old := known[node.Name]
		delete(known, node.Name)
		if old.Done = node.Done; withNodes && old != node {
			line := fmt.Sprintf("%s %s: %s", node.Name, node.State, node.Reason)
			if !node.Ready {
				line += " (not Ready)"
			}
			say(s.paint(nodeColour(node), line))
		}
	}
	for _, node := range before.Nodes {
		if _, gone := known[node.Name]; gone && withNodes {
			say(node.Name + " is gone")
		}
	}
	said := poolSummary(before)
	for _, line := range poolSummary(status) {
		if !slices.Contains(said, line) {
			say(line)
		}
	}
}
