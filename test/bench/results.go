//go:build linux

package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"azure-node-agent/test/lab"
)

func printResults(t lab.TB, chosen []contender, results map[string]*samples) {
	fmt.Printf("\nKubernetes %s, %d processors. Medians of %d runs, in seconds from the command's start.\n\n",
		lab.KubernetesVersion, runtime.NumCPU(), len(results[chosen[0].name].ready))
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "contender\tReady\tfastest\tslowest\tover floor\tkubelet starts\treturns\tre-run\tpeak MiB")
	for _, c := range chosen {
		s, ratio, again := results[c.name], "-", "-"
		if base := results[floor.name]; base != nil {
			ratio = fmt.Sprintf("%.2fx", median(s.ready)/median(base.ready))
		}
		if c.repeatable {
			again = fmt.Sprintf("%.3f", median(s.again))
		}
		fmt.Fprintf(table, "%s\t%.3f\t%.3f\t%.3f\t%s\t%.3f\t%.3f\t%s\t%.1f\n", c.name, median(s.ready),
			slices.Min(s.ready), slices.Max(s.ready), ratio, median(s.started), median(s.returned), again, slices.Max(s.peakMiB))
	}
	if err := table.Flush(); err != nil {
		t.Fatalf("bench: %v", err)
	}
	fmt.Println("\nPeak MiB is the most that the command, or any one of its children, held in any run.")
	if ours, theirs := results[agentJoin.name], results[kubeadmJoin.name]; ours != nil && theirs != nil {
		fmt.Printf("%s takes %.2fx as long as %s.\n",
			kubeadmJoin.name, median(theirs.ready)/median(ours.ready), agentJoin.name)
	}
}

func printBinarySize(t lab.TB, cluster *lab.Cluster) {
	node := cluster.NewAgentNode(t, lab.NodeOptions{})
	size, err := strconv.ParseFloat(strings.TrimSpace(node.Run(t, "stat", "--format=%s", "/usr/bin/agent")), 64)
	if err != nil {
		t.Fatalf("bench: read the binary's size: %v", err)
	}
	fmt.Printf("The packaged binary is %.1f MB.\n", size/1e6)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
