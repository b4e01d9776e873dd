//go:build linux

package main

import (
	"flag"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"azure-node-agent/test/lab"
)

// samples holds one value per run. Times are in seconds.
type samples struct{ started, ready, returned, again, peakMiB []float64 }

// measureInTurn starts each round with a different contender, so that none gains from its place.
func measureInTurn(t lab.TB, cluster *lab.Cluster, chosen []contender, runs int, cold bool) map[string]*samples {
	results := map[string]*samples{}
	for _, c := range chosen {
		results[c.name] = &samples{}
	}
	for run := range runs {
		for i := range chosen {
			c := chosen[(run+i)%len(chosen)]
			s := results[c.name]
			if !lab.Scope(func(t lab.TB) { s.measure(t, cluster, c, cold) }) {
				t.Fatalf("bench: %s failed", c.name)
			}
			t.Logf("run %d of %d: %s, %.2f s", run+1, runs, c.name, s.ready[run])
		}
	}
	return results
}

func (s *samples) measure(t lab.TB, cluster *lab.Cluster, c contender, cold bool) {
	node, command := c.prepare(t, cluster)
	node.Boot(t)
	// Nothing of the boot may run, or wait to be written, while the clock does.
	node.Exec(t, "systemctl", "is-system-running", "--wait")
	if cluster.Kubectl(t, "get", "node", node.Name, "--ignore-not-found") != "" {
		t.Fatalf("bench: %s registered before the clock started", node.Name)
	}
	syscall.Sync()
	if cold {
		node.Shell(t, forgetPrograms)
	}
	wait := cluster.WatchReady(t, node)

	start := time.Now()
	node.Run(t, append([]string{"time", "--format=%M", "--output=/run/peak"}, command...)...)
	s.returned = append(s.returned, time.Since(start).Seconds())
	_, ready := wait()
	s.ready = append(s.ready, ready.Sub(start).Seconds())
	s.started = append(s.started, kubeletStart(t, node).Sub(start).Seconds())

	peakKiB, err := strconv.ParseFloat(strings.TrimSpace(node.ReadFile(t, "/run/peak")), 64)
	if err != nil {
		t.Fatalf("bench: read the peak memory: %v", err)
	}
	s.peakMiB = append(s.peakMiB, peakKiB/1024)

	explain(t, node)
	if c.repeatable {
		start := time.Now()
		node.Run(t, command...)
		s.again = append(s.again, time.Since(start).Seconds())
	}
	node.Stop(t)
	cluster.Kubectl(t, "delete", "node", node.Name)
}

var showJournal = flag.Bool("journal", false, "print each node's journal and steps, to see where the time goes")

func explain(t lab.TB, node *lab.Node) {
	if *showJournal {
		fmt.Print(node.Shell(t, "journalctl --boot --no-hostname --output=short-precise; agent status --verbose || true"))
	}
}

// forgetPrograms drops them from the page cache, as on a VM that has never run them.
const forgetPrograms = `for name in agent kubeadm kubelet; do
	path=$(command -v $name) || continue
	dd if="$path" iflag=nocache count=0 status=none || exit
done`

func kubeletStart(t lab.TB, node *lab.Node) time.Time {
	started := node.Run(t, "systemctl", "show", "--property=ExecMainStartTimestampMonotonic", "--value", "kubelet")
	return monotonicTime(t, started)
}

// monotonicTime reads the only time that systemctl shows in full. The node shares this machine's clocks.
func monotonicTime(t lab.TB, shown string) time.Time {
	micros := numbers(t, shown)[0]
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		t.Fatalf("bench: %v", err)
	}
	return time.Now().Add(time.Duration(micros)*time.Microsecond - time.Duration(now.Nano()))
}
