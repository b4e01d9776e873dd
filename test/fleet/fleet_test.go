//go:build linux

// Package fleet has many agent processes join one real API server at once. docs/reference/requests.md has the figures.
package fleet

import (
	"encoding/base64"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
	"azure-node-agent/test/standin"
)

var agents = flag.Int("agents", 250, "how many agents join at once, up to 253")

func TestMain(m *testing.M) {
	defer lab.Close()
	m.Run()
}

func TestFleet(t *testing.T) {
	f := newFleet(t, *agents)
	t.Run("calm", f.testCalm)
	t.Run("storm", f.testStorm)
}

func (f *fleet) testCalm(t *testing.T) {
	type counts struct{ imds, vault, api int }
	peer := f.peers[0]
	expect := func(what string, want counts) {
		t.Helper()
		start := time.Now()
		if result := f.start(t, "calm", peer)(); result.ExitCode != 0 {
			t.Fatalf("%s: %v", what, result)
		}
		var got counts
		// The API server may log a request after it has answered.
		lab.Eventually(t, "the audit log", func() error {
			got = counts{f.imdsLog().since(start).count(peer), f.vaultLog().since(start).count(peer),
				f.apiLog(t).since(start).count(peer)}
			if got.api < want.api {
				return fmt.Errorf("%s made %+v requests, want %+v", what, got, want)
			}
			return nil
		})
		if got != want {
			t.Errorf("%s made %+v requests, want %+v", what, got, want)
		}
	}
	expect("a first run", counts{imds: 2, vault: 2, api: 5})
	f.assertFiles(t, "calm", peer)
	expect("a re-run before kubelet has its certificate", counts{imds: 2, vault: 2, api: 5})

	pair := f.cluster.NodeCertificate(t, peer.Name)
	pem := f.path("calm", peer.Name, "var/lib/kubelet/pki/kubelet-client-current.pem")
	must.Succeed(t, os.MkdirAll(filepath.Dir(pem), 0o755))
	must.Succeed(t, os.WriteFile(pem, []byte(pair.Cert+pair.Key), 0o600))
	expect("the run that finds kubelet's certificate", counts{imds: 1, api: 1})
	expect("a re-run on a node that has joined", counts{imds: 1, api: 1})
}

// Each trouble lasts until every agent has met it, so that none slips past on a slow machine.
func (f *fleet) testStorm(t *testing.T) {
	const window = 2 * time.Second
	f.throttleAPIServer(t)
	f.vault.Throttle(0, window)
	start := time.Now()
	var waits []func() lab.Result
	for _, peer := range f.peers {
		waits = append(waits, f.start(t, "storm", peer))
	}

	f.untilAll(t, "to be throttled by the vault", 1, func() func(*lab.Peer) int { return f.vaultLog().throttled })
	f.vault.Throttle(max(len(f.peers)/3, 1), window)
	f.untilAll(t, "to be throttled twice by the API server", 2,
		func() func(*lab.Peer) int { return f.apiLog(t).throttled })

	failedBefore := map[*lab.Peer]int{}
	for _, peer := range f.peers {
		failedBefore[peer] = peer.FailedConnections(t)
	}
	refused := func(peer *lab.Peer) int { return peer.FailedConnections(t) - failedBefore[peer] }
	f.cluster.KillAPIServer()
	killed := time.Now()
	f.untilAll(t, "to find the API server gone", 1, func() func(*lab.Peer) int { return refused })
	// An API server that is busy or down is no reason to ask Azure for anything again.
	imds, vault := f.imdsLog().since(start), f.vaultLog().since(start)
	var again []string
	for _, peer := range f.peers {
		if imds.count(peer) != 2 || vault.answered(peer, http.StatusOK) != 1 {
			again = append(again, peer.Name)
		}
	}
	// That would show on every node. On a busy machine, a few requests time out and are rightly repeated.
	if len(again) > len(f.peers)/10 {
		t.Fatalf("%q did not ask IMDS twice and read the secret once", again)
	}
	restarted := time.Now()
	f.cluster.StartAPIServer(t)
	ready := time.Now()

	for i, peer := range f.peers {
		result := waits[i]()
		if _, secret, _ := strings.Cut(f.token, "."); result.ExitCode != 0 || strings.Contains(result.String(), secret) {
			t.Fatalf("%s failed, or showed the token: %v", peer.Name, result)
		}
		f.assertFiles(t, "storm", peer)
	}
	t.Logf("%d agents; the API server was killed after %.1f s and ready %.1f s later; "+
		"the last agent ended %.1f s after that",
		len(f.peers), killed.Sub(start).Seconds(), ready.Sub(killed).Seconds(), time.Since(ready).Seconds())

	imds, vault, api := f.imdsLog().since(start), f.vaultLog().since(start), f.apiLog(t).since(start)
	if answers := f.sortedCounts(api.since(restarted).count); answers[0] == 0 {
		t.Errorf("some agents never asked the restarted API server: %v", answers)
	}
	f.assertPatientAndSpread(t, "Key Vault", vault)
	f.assertPatientAndSpread(t, "the API server", api)
	for _, row := range []struct {
		name  string
		count func(*lab.Peer) int
	}{
		{"IMDS", imds.count}, {"Key Vault", vault.count}, {"Key Vault, throttled", vault.throttled},
		{"API server", api.count}, {"API server, throttled", api.throttled}, {"API server, connection refused", refused},
	} {
		counts := f.sortedCounts(row.count)
		t.Logf("%-31s median %2d, max %2d", row.name, counts[len(counts)/2], counts[len(counts)-1])
	}
}

// assertPatientAndSpread goes by the server's clock, at the arrival of each request. Load can only make
// an agent later and the fleet more ragged.
func (f *fleet) assertPatientAndSpread(t *testing.T, server string, logged requests) {
	t.Helper()
	// The pauses after each agent's first 429, as multiples of its Retry-After.
	var firstPauses []float64
	for _, peer := range f.peers {
		isFirst := true
		for i, refusal := range logged[peer.IP] {
			// Requests for other paths were in flight already, but for the one that begins a new attempt.
			later := logged[peer.IP][i+1:]
			next := slices.IndexFunc(later, func(r standin.Request) bool {
				return r.Path == refusal.Path || r.Path == clusterInfoPath
			})
			if !isThrottled(refusal) || next < 0 {
				continue
			}
			pause := later[next].Time.Sub(refusal.Time)
			if pause < refusal.RetryAfter {
				t.Errorf("%s told %s to stay away for %s, and it was back after %s", server, peer.Name, refusal.RetryAfter, pause)
			}
			if isFirst {
				firstPauses, isFirst = append(firstPauses, pause.Seconds()/refusal.RetryAfter.Seconds()), false
			}
		}
	}
	if len(firstPauses) != len(f.peers) {
		t.Fatalf("only %d agents came back to %s after a 429", len(firstPauses), server)
	}
	slices.Sort(firstPauses)
	early, late := firstPauses[len(firstPauses)/10], firstPauses[len(firstPauses)*9/10]
	t.Logf("%s: the first pause was %.2f times Retry-After at least, %.2f at the 10th percentile, %.2f at the 90th",
		server, firstPauses[0], early, late)
	if late-early < 0.2 {
		t.Errorf("the fleet came back to %s in step", server)
	}
}

func (f *fleet) assertFiles(t *testing.T, root string, peer *lab.Peer) {
	t.Helper()
	for path, texts := range map[string][]string{
		"etc/kubernetes/certs/ca.crt": {f.cluster.CA},
		"etc/kubernetes/azure.json":   {peer.VM.SubscriptionID},
		"etc/default/kubelet":         {"--node-ip=" + peer.IP + " ", peer.Name + " "},
		"var/lib/kubelet/bootstrap-kubeconfig": {"server: " + lab.APIServer, "token: " + f.token,
			base64.StdEncoding.EncodeToString([]byte(f.cluster.CA))},
		// Only the cluster's kubelet-config has these.
		"etc/kubernetes/discovery.json":        {`"kubeletConfig"`, "10.0.0.10"},
		"var/lib/kubelet/config.yaml":          {"10.0.0.10"},
		"var/lib/azure-node-agent/report.json": {`"result":"succeeded"`},
	} {
		content, err := os.ReadFile(f.path(root, peer.Name, path))
		for _, text := range texts {
			if !strings.Contains(string(content), text) {
				t.Errorf("%s of %s lacks %q (%v):\n%s", path, peer.Name, text, err, content)
			}
		}
	}
}
