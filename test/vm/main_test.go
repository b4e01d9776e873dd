//go:build linux

// Package vm cuts the power of a real VM while the packaged agent provisions or updates it, and gives it
// local disks. By default it runs a short form; `make test-vm` runs the whole.
package vm

import (
	"flag"
	"hash/fnv"
	"math/rand/v2"
	"testing"
	"time"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
	"azure-node-agent/test/vm/internal/guest"
)

var (
	cuts = flag.Int("cuts", 0, "power cuts in each scenario of the full form; 0 runs the short form")
	seed = flag.Uint64("seed", 1, "picks the moments of the cuts")
)

func TestMain(m *testing.M) {
	defer lab.Close()
	if flag.Parse(); *cuts == 0 && flag.Lookup("test.run").Value.String() == "" {
		must.Do(flag.Set("test.skip", "TestLocalDisks"))
	}
	m.Run()
}

func TestPowerCuts(t *testing.T) {
	if *cuts == 0 {
		shortForm(t)
		return
	}
	for name, scenario := range map[string]func(*testing.T){
		"custom data": customDataCuts, "user data": userDataCuts, "change": updateCuts,
		"rollback": rollbackCuts, "migration": migrationCuts, "reset": resetCuts,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(t)
		})
	}
}

// shortForm cuts a first run and an update once each, in three boots.
func shortForm(t *testing.T) {
	m := newMachine(t, withCertificate, asCustomData)
	m.bootUntilAgent(t, byCloudInit)
	// Kubelet's flags are among the last files, and their folder is not yet synced.
	if !m.cutFirstRun(t, guest.Moment{Match: "renamed kubelet", Nth: 1}) {
		t.Fatal("the first run ended before the cut")
	}
	m.disableCloudInit(t)
	// By then a restart of kubelet is pending for some of its files.
	if !m.cutUpdate(t, guest.Moment{Match: "wrote config.yaml", Nth: 1}) {
		t.Fatal("the update ended before the cut")
	}
}

// spread divides the events of a whole run into equal stretches, and cuts once in each. Runs differ
// a little, so a moment may come too late. That does not count, and an earlier one is tried.
func spread(t *testing.T, events []string, cut func(guest.Moment) bool) {
	t.Helper()
	if len(events) < *cuts {
		t.Fatalf("a run has too few events for %d cuts: %q", *cuts, events)
	}
	name := fnv.New64()
	name.Write([]byte(t.Name()))
	random := rand.New(rand.NewPCG(*seed, name.Sum64()))
	for i := range *cuts {
		from, to := i*len(events) / *cuts, (i+1)*len(events) / *cuts
		moment := guest.Moment{Nth: 1 + from + random.IntN(to-from)}
		if i%3 == 2 {
			// This one falls between events, perhaps inside a system call or the journal's commit.
			moment.Delay = time.Duration(1+random.IntN(20_000)) * time.Microsecond
		}
		for misses := 1; !cut(moment); misses++ {
			t.Logf("not counted: the run ended before event %d +%v", moment.Nth, moment.Delay)
			if misses == 3 {
				t.Fatal("no cut fell inside the run")
			}
			moment = guest.Moment{Nth: max(1, moment.Nth-4*misses)}
		}
	}
	t.Logf("%d cuts inside runs of about %d events, with seed %d", *cuts, len(events), *seed)
}
