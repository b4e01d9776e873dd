//go:build linux

// Command bench measures how long each way of provisioning takes to make a fresh lab node Ready,
// and what the daemon then costs.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"

	"azure-node-agent/test/lab"
)

// contenders are listed in the order of the results. The first is the floor.
var contenders = []contender{floor, agentRun, kubeadmJoin, agentJoin}

// A contender is one way to make a node Ready.
type contender struct {
	name string
	// prepare returns a stopped node, and the command to time once it has booted.
	prepare func(lab.TB, *lab.Cluster) (*lab.Node, []string)
	// repeatable says that the command may be run again, which is timed too.
	repeatable bool
}

func main() {
	runs := flag.Int("runs", 9, "fresh nodes for each contender")
	only := flag.String("only", strings.Join(sections(), ","), "contenders and sections to run, separated by commas")
	cold := flag.Bool("cold", false, "drop the programs from the page cache before each run")
	flag.Parse()
	chosen, err := choose(strings.Split(*only, ","))
	if err == nil && *runs < 1 {
		err = fmt.Errorf("-runs is %d; it must be at least 1", *runs)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	lab.Main(func(t lab.TB) {
		cluster := lab.NewCluster(t)
		spareJoinersThePause(t, cluster)
		if len(chosen) > 0 {
			printResults(t, chosen, measureInTurn(t, cluster, chosen, *runs, *cold))
			printBinarySize(t, cluster)
		}
		if slices.Contains(strings.Split(*only, ","), powerOnSection) {
			measurePowerOn(t, cluster, *runs)
		}
		if slices.Contains(strings.Split(*only, ","), daemonSection) {
			measureDaemon(t, cluster)
		}
		if slices.Contains(strings.Split(*only, ","), maintenanceSection) {
			measureMaintenance(t, cluster)
		}
	})
}

func sections() []string {
	return append(names(contenders), powerOnSection, daemonSection, maintenanceSection)
}

func names(list []contender) (all []string) {
	for _, c := range list {
		all = append(all, c.name)
	}
	return all
}

func choose(wanted []string) ([]contender, error) {
	for _, name := range wanted {
		if !slices.Contains(sections(), name) {
			return nil, fmt.Errorf("no contender is called %q; choose from %s", name, strings.Join(sections(), ", "))
		}
	}
	unwanted := func(c contender) bool { return !slices.Contains(wanted, c.name) }
	return slices.DeleteFunc(slices.Clone(contenders), unwanted), nil
}
