//go:build linux

package fleet

import (
	"errors"
	"flag"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

var (
	fullPool = flag.Bool("full-pool", false, "change a pool of 250 daemons, and wait out a silent node's two minutes")
	seed     = flag.Uint64("seed", 1, "picks the daemons to kill")
)

// TestRollout's parts each start where the one before has left the pool.
func TestRollout(t *testing.T) {
	size, maxUnavailable := 9, 3
	if *fullPool {
		size, maxUnavailable = 250, 10
	}
	p := newPool(t, size, maxUnavailable, time.Second)
	p.setUserData(p.config("first", p.soak, ""))
	// There is no grant yet, so a first boot that waited would never end.
	p.boot(t)
	for _, part := range []struct {
		name string
		test func(*testing.T)
	}{
		{"without the grant", p.testWithoutGrant}, {"calm", p.testCalm}, {"storm", p.testStorm},
		{"a bad revision", p.testBadRevision}, {"a silent node", p.testSilentNode},
	} {
		if !t.Run(part.name, part.test) {
			return
		}
	}
}

func (p *pool) testWithoutGrant(t *testing.T) {
	p.change(p.config("second", p.soak, ""))
	p.untilAll(t, "to name the grant", saying("`agent manifests`"))

	p.rotate(t, "the-second-secret")
	p.untilAll(t, "to rotate the secret", func(m *member) bool { return m.read(secretFile) == "the-second-secret" })
	drifted, rebooted, byHand := p.members[0], p.members[1], p.members[2]
	must.Succeed(t, os.Remove(drifted.path(valueFile)))
	rebooted.daemon.Kill()
	must.Succeed(t, os.Remove(rebooted.path("var/lib/azure-node-agent/daemon.json")))
	p.restart(t, rebooted)
	p.untilAll(t, "to stay as they were", func(m *member) bool { return having("first")(m) && saying("grant")(m) })

	if code := p.start(t, byHand, "run").Wait(); code != 0 {
		t.Fatalf("agent run exited with %d", code)
	}
	p.until(t, 1, "to be changed by hand", doneWith("second"))
}

func (p *pool) testCalm(t *testing.T) {
	must.Succeed(t, os.WriteFile(p.path("pool.yaml"), []byte(p.config("second", p.soak, "")), 0o600))
	p.cluster.Kubectl(t, "create", "namespace", "azure-node-agent")
	p.operate(t, "pool", "pause", "pool1")
	p.cluster.Apply(t, p.operate(t, "manifests", "--root", t.TempDir(), "--config", p.path("pool.yaml")))
	p.until(t, len(p.members)-1, "to use the grant", saying("paused"))
	p.setUserData(p.config("first", p.soak, ""))
	resync(p.those(having("first"))...)
	p.untilAll(t, "to stop waiting", saysNothing)

	start := time.Now()
	p.change(p.config("calm", p.soak, ""))
	p.untilAll(t, "to see the pause", saying("paused"))
	quiet := time.Now()
	time.Sleep(2 * time.Second)
	// A node says that it waits before its watch has begun.
	polls := slices.DeleteFunc(p.requestsSince(t, quiet), func(r lab.APIRequest) bool { return r.Verb == "watch" })
	if len(polls) > 0 || len(p.those(having("calm"))) > 0 {
		t.Errorf("nodes changed while the pool was paused, or asked for %v", polls)
	}
	resumed := time.Now()
	p.operate(t, "pool", "resume")
	p.untilAll(t, "to change", doneWith("calm"))
	t.Logf("%d nodes changed in %.0f s", len(p.members), time.Since(resumed).Seconds())
	p.assertPaced(t, start)

	requests := p.requestsSince(t, start)
	delays := handOvers(requests)
	t.Logf("%d freed slots were taken after %s at the median, %s at the 90th percentile, %s at most",
		len(delays), delays[len(delays)/2], delays[len(delays)*9/10], delays[len(delays)-1])
	if *fullPool && delays[len(delays)/2] > time.Second {
		t.Error("that is over a second")
	}
	p.logRequests(t, requests)
}

// testStorm kills daemons all along, every other one in its turn, and the API server a third of the way through.
func (p *pool) testStorm(t *testing.T) {
	random, kills := rand.New(rand.NewPCG(*seed, 0)), 0
	killUntil := func(changed int) {
		for deadline := time.Now().Add(20 * time.Minute); len(p.those(having("storm"))) < changed; kills++ {
			if time.Now().After(deadline) {
				t.Fatalf("only %d nodes have changed", len(p.those(having("storm"))))
			}
			time.Sleep(time.Duration(random.Int64N(int64(time.Second))))
			victims := p.those((*member).hasSlot)
			if kills%2 == 0 || len(victims) == 0 {
				victims = p.members
			}
			p.restart(t, victims[random.IntN(len(victims))])
		}
	}
	start := time.Now()
	p.change(p.config("storm", p.soak, ""))
	killUntil(len(p.members) / 3)

	p.cluster.KillAPIServer()
	p.untilAll(t, "to miss the API server", func(m *member) bool {
		return having("storm")(m) || saying("API server")(m)
	})
	changed := len(p.those(having("storm")))
	for _, m := range p.members[:3] {
		p.restart(t, m)
	}
	time.Sleep(2 * p.soak)
	if now := len(p.those(having("storm"))); now != changed {
		t.Errorf("%d nodes changed while the API server was down", now-changed)
	}
	p.cluster.StartAPIServer(t)
	killUntil(len(p.members))
	p.untilAll(t, "to change", doneWith("storm"))
	t.Logf("%d daemons were killed in %.0f s", kills, time.Since(start).Seconds())
	p.assertPaced(t, start)
	p.logRequests(t, p.requestsSince(t, start))
}

func (p *pool) testBadRevision(t *testing.T) {
	assertContained := func(since time.Time) {
		t.Helper()
		isReached := func(m *member) bool { return m.changedAt(t).After(since) }
		p.until(t, 1, "to try it", isReached)
		p.untilAll(t, "to halt", func(m *member) bool { return saying("is halted")(m) && !m.hasSlot() })
		reached := len(p.those(isReached))
		t.Logf("it reached %d nodes", reached)
		if reached > p.maxUnavailable || len(p.those(having("storm"))) < len(p.members) {
			t.Errorf("that is too many, or one was not rolled back")
		}
	}
	start := time.Now()
	p.change(p.config("bad", p.soak, "{path: /"+lockedDir+"/file, content: x}"))
	assertContained(start)

	start = time.Now()
	if said := p.operate(t, "pool", "resume", "pool1"); !strings.Contains(said, lockedDir) {
		t.Errorf("resume does not say what it lifted: %s", said)
	}
	assertContained(start)

	p.change(p.config("storm", p.soak, ""))
	p.untilAll(t, "to be content with the last good revision", saysNothing)
}

func (p *pool) testSilentNode(t *testing.T) {
	silent, others := p.members[0], p.members[1:]
	// Another node may still be reading its config, and must not get the slot.
	silent.IMDS.SetUserData([]byte(p.config("deadly", time.Hour, "")))
	resync(silent)
	p.until(t, 1, "to soak", saying("must hold"))
	silent.daemon.Kill()
	for name := range strings.FieldsSeq(p.cluster.Kubectl(t, "get", "leases", "-n", "azure-node-agent", "-o", "name")) {
		if strings.Contains(name, ".slot-") && !*fullPool {
			p.cluster.Kubectl(t, "patch", name, "-n", "azure-node-agent", "-p", `{"spec": {"leaseDurationSeconds": 1}}`)
		}
	}
	lab.Eventually(t, "the slot to go silent", func() error {
		if status := p.operate(t, "pool", "status", "pool1"); !strings.Contains(status, "went silent") {
			return errors.New(status)
		}
		return nil
	})
	p.setUserData(p.config("deadly", time.Hour, ""))
	resync(others...)
	p.until(t, len(others), "to halt", saying(silent.Name+" took it and went silent"))
	if reached := len(p.those(having("deadly"))); reached != 1 {
		t.Fatalf("it reached %d nodes", reached)
	}

	p.cluster.Kubectl(t, "delete", "node", silent.Name)
	p.members = others
	p.until(t, p.maxUnavailable, "to take every slot, the deleted node's too", having("deadly"))

	// Those are to soak for an hour, which must not hold up the correction.
	p.change(p.config("corrected", p.soak, ""))
	p.untilAll(t, "to take the correction", doneWith("corrected"))
}

func (p *pool) requestsSince(t *testing.T, start time.Time) []lab.APIRequest {
	t.Helper()
	return slices.DeleteFunc(p.cluster.Requests(t), func(r lab.APIRequest) bool { return r.Time.Before(start) })
}

func isSlot(r lab.APIRequest, verb string) bool {
	return r.Verb == verb && strings.Contains(r.Name, ".slot-") && r.Status < http.StatusMultipleChoices
}

// assertPaced does not take the Leases' word for it. A node is unavailable from the write of its file, for the
// soak at least, and until it gives its slot back.
func (p *pool) assertPaced(t *testing.T, start time.Time) {
	t.Helper()
	freed := map[string]time.Time{}
	for _, request := range p.requestsSince(t, start) {
		if isSlot(request, "delete") {
			freed[request.IP] = request.Time
		}
	}
	type span struct{ from, to time.Time }
	var spans []span
	for _, m := range p.members {
		written := m.changedAt(t)
		// The API server may have died between a request and its log.
		one := span{written, written.Add(p.soak)}
		if end := freed[m.IP]; end.After(one.to) {
			one.to = end
		} else if end.After(written) {
			t.Errorf("%s soaked for only %s", m.Name, end.Sub(written))
		}
		spans = append(spans, one)
	}
	most := 0
	for _, one := range spans {
		most = max(most, len(slices.DeleteFunc(slices.Clone(spans), func(other span) bool {
			return other.from.After(one.from) || !other.to.After(one.from)
		})))
	}
	t.Logf("at most %d nodes were changing at once", most)
	if most > p.maxUnavailable {
		t.Errorf("that is more than %d", p.maxUnavailable)
	}
}

// handOvers returns how long each slot was free, shortest first.
func handOvers(requests []lab.APIRequest) (delays []time.Duration) {
	freed := map[string]time.Time{}
	for _, request := range requests {
		if isSlot(request, "delete") {
			freed[request.Name] = request.Time
		} else if since, found := freed[request.Name]; found && isSlot(request, "create") {
			delays = append(delays, request.Time.Sub(since).Round(time.Millisecond))
		}
	}
	slices.Sort(delays)
	return delays
}

func (p *pool) logRequests(t *testing.T, requests []lab.APIRequest) {
	t.Helper()
	counts := map[string]map[string]int{"all": {}}
	for _, request := range requests {
		kind := request.Verb + " " + request.Resource
		if counts[kind] == nil {
			counts[kind] = map[string]int{}
		}
		counts[kind][request.IP]++
		counts["all"][request.IP]++
	}
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		var each []int
		total := 0
		for _, m := range p.members {
			each, total = append(each, counts[kind][m.IP]), total+counts[kind][m.IP]
		}
		slices.Sort(each)
		t.Logf("%-16s for each node: mean %5.1f, median %2d, max %2d",
			kind, float64(total)/float64(len(each)), each[len(each)/2], each[len(each)-1])
	}
}
