//go:build linux

package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"azure-node-agent/test/lab"
)

const (
	daemonSection = "daemon"
	repairs       = 200
	fileEvents    = 10000
	// Go collects garbage at least every two minutes, so this sees the heap at its fullest.
	idleTime = 130 * time.Second
	// The Application Health extension's default.
	probeEvery = 5 * time.Second
	// The daemon hands memory back a second after its last work.
	restTime = 3 * time.Second
)

// timeRepairs runs on the node, and prints the microseconds from each truncation until the file is
// back. It starts no process while the clock runs: `read -t` on a silent pipe is the pause. The
// gaps vary, so that some damage falls into the daemon's rest after the previous repair.
const timeRepairs = `file=/etc/kubernetes/azure.json
exec 3<> <(:)
for ((i = 0; i < $1; i++)); do
	start=${EPOCHREALTIME/./}
	: > $file
	until [[ -s $file ]]; do
		read -t 0.001 -u 3
		((${EPOCHREALTIME/./} - start < 20000000)) || exit 1
	done
	echo $((${EPOCHREALTIME/./} - start))
	read -t 0.0$((i % 10))5 -u 3
done
exit 0`

// makeEvents damages a managed file in bursts of ten, so that the daemon checks many times.
const makeEvents = `exec 3<> <(:)
for ((i = 0; i < $1; i++)); do
	echo >> /etc/kubernetes/azure.json
	((i % 10)) || read -t 0.008 -u 3
done
exit 0`

// footprint is what /proc shows of the daemon. Goroutines are counted by a test in agent/daemon.
type footprint struct {
	residentMiB, threads, descriptors float64
	cpu                               time.Duration
}

func measureDaemon(t lab.TB, cluster *lab.Cluster) {
	node := cluster.NewWorker(t, lab.NodeOptions{Daemon: true})
	node.WriteFile(t, lab.ConfigDir+"/config.d/60-daemon.yaml",
		"daemon: {repairDrift: true, metricsFile: /run/agent.prom}\n"+lab.HealthLayer)
	node.Boot(t)
	defer node.Stop(t)
	node.Run(t, "agent", "status", "--wait")
	pid := node.MainPID(t, "azure-node-agent")
	atRest := func() footprint {
		time.Sleep(restTime)
		return readFootprint(t, node, pid)
	}

	rested, idleSince, asked := atRest(), time.Now(), len(node.IMDS.Requests())
	idle, peakMiB := rested, rested.residentMiB
	for time.Since(idleSince) < idleTime {
		time.Sleep(probeEvery)
		if answer := cluster.Probe(node.IP); answer != lab.Healthy {
			t.Fatalf("bench: /healthz: %s", answer)
		}
		idle = readFootprint(t, node, pid)
		peakMiB = max(peakMiB, idle.residentMiB)
	}
	idleFor, asked := time.Since(idleSince).Seconds(), len(node.IMDS.Requests())-asked
	share := 100 * (idle.cpu - rested.cpu).Seconds() / idleFor
	latencies := numbers(t, node.Run(t, "bash", "-c", timeRepairs, "-", strconv.Itoa(repairs)))
	slices.Sort(latencies)
	before := atRest()
	node.Run(t, "bash", "-c", makeEvents, "-", strconv.Itoa(fileEvents))
	after := atRest()

	load, _ := os.ReadFile("/proc/loadavg")
	fmt.Printf("\nThe daemon on a lab node, at a load average of %.5s\n", load)
	fmt.Printf("Repair of a truncated azure.json, %d times: p50 %.0f ms, p99 %.0f ms (target 250), slowest %.0f ms.\n",
		repairs, median(latencies)/1000, latencies[repairs*99/100-1]/1000, slices.Max(latencies)/1000)
	fmt.Printf("Idle for %.0f s, with %d polls of IMDS and a probe every %s: ", idleFor, asked, probeEvery)
	fmt.Printf("at most %.1f MiB resident (target 35), %.3f%% of a core (target 0.5).\n", peakMiB, share)
	fmt.Printf("Over %d file events: %.1f to %.1f MiB, %.0f to %.0f threads, %.0f to %.0f descriptors.\n", fileEvents,
		before.residentMiB, after.residentMiB, before.threads, after.threads, before.descriptors, after.descriptors)
}

// readFootprint takes the processor time from schedstat, because a clock tick is too coarse.
func readFootprint(t lab.TB, node *lab.Node, pid string) footprint {
	values := numbers(t, node.Shell(t, "cd /proc/"+pid+` && awk '/^(VmRSS|Threads):/ { print $2 }' status &&
		ls fd | wc -l &&
		cut -d ' ' -f 1 task/*/schedstat`))
	found := footprint{residentMiB: values[0] / 1024, threads: values[1], descriptors: values[2]}
	for _, nanoseconds := range values[3:] {
		found.cpu += time.Duration(nanoseconds)
	}
	return found
}

func numbers(t lab.TB, text string) (values []float64) {
	for field := range strings.FieldsSeq(text) {
		value, err := strconv.ParseFloat(field, 64)
		if err != nil {
			t.Fatalf("bench: %v", err)
		}
		values = append(values, value)
	}
	return values
}
