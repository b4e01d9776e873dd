package kubeletwait

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/retry"
	"azure-node-agent/steps/facts"
)

// scriptedKubelet is the service manager, health endpoint and API server of one wait. Real
// kubelets cannot be made to fail at a chosen moment.
type scriptedKubelet struct {
	// states are the service's, one for each question; the last one stays.
	states []host.ServiceStatus
	log    []string
	// node is the answer to a GET, if there is one; events follow on the watch.
	node   string
	events []string
	// late events follow those, as the test sends them.
	late         chan string
	unhealthy    bool
	noKubeconfig bool

	asked, logReads atomic.Int32
	// listen is told each cause that the wait reports.
	listen func(cause error)
}

func (k *scriptedKubelet) Status(context.Context, string) (host.ServiceStatus, error) {
	return k.states[min(int(k.asked.Add(1)), len(k.states))-1], nil
}

// Log lags as the journal does: the first look after an exit finds nothing.
func (k *scriptedKubelet) Log(context.Context, string, time.Time) ([]string, error) {
	if k.logReads.Add(1) == 1 && len(k.states) > 1 {
		return nil, nil
	}
	return k.log, nil
}

func (k *scriptedKubelet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == "/healthz" && k.unhealthy:
		http.Error(w, "[-]syncloop failed", http.StatusInternalServerError)
	case r.URL.Path == "/healthz":
	case r.URL.Query().Get("fieldSelector") == "metadata.name=vm1":
		for _, node := range k.events {
			fmt.Fprintf(w, `{"type":"MODIFIED","object":%s}`, node)
		}
		for r.Context().Err() == nil {
			_ = http.NewResponseController(w).Flush()
			select {
			case node := <-k.late:
				fmt.Fprintf(w, `{"type":"MODIFIED","object":%s}`, node)
			case <-r.Context().Done():
			}
		}
	case k.node == "":
		http.NotFound(w, r)
	default:
		_, _ = io.WriteString(w, k.node)
	}
}

func (k *scriptedKubelet) wait(t *testing.T, goal config.WaitFor, planned time.Time, timeout time.Duration) error {
	t.Helper()
	server := httptest.NewUnstartedServer(k)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Start()
	defer server.Close()
	cfg := &config.NodeConfig{
		Kubelet: config.Kubelet{WaitTimeout: config.Duration(timeout), Flags: map[string]string{"--cgroup-root": "/pods"}},
	}
	layout := host.Local()
	layout.Paths = host.Paths{Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	if k.noKubeconfig {
		cfg.Discovery = &config.Discovery{}
	} else if err := os.WriteFile(layout.Paths.Kubeconfig, fmt.Appendf(nil,
		"current-context: a\ncontexts: [{name: a, context: {cluster: a}}]\nclusters: [{name: a, cluster: {server: %q}}]",
		server.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	node := host.View{Layout: layout, Files: host.Disk{Layout: layout}, Services: k}
	ctx := t.Context()
	if k.listen != nil {
		ctx = retry.Notify(ctx, k.listen)
	}
	return Wait{
		Given: facts.New(facts.Options{Config: cfg, Host: node}).Given, Refusal: func(context.Context) error { return nil },
		Node: "vm1", Goal: goal, HealthzURL: server.URL + "/healthz", Planned: planned,
	}.Run(ctx)
}

func TestKubeletWait(t *testing.T) {
	type states = []host.ServiceStatus
	planned := time.Now()
	old := host.ServiceStatus{Running: true, PID: 1, Since: planned.Add(-time.Hour)}
	fresh := host.ServiceStatus{Running: true, PID: 2, Since: planned.Add(time.Millisecond)}
	dead := host.ServiceStatus{Since: fresh.Since, Detail: "failed, signal 9"}
	next := host.ServiceStatus{Running: true, PID: 3, Since: planned.Add(time.Second)}
	node := func(ready string) string {
		return fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","status":%q,`+
			`"message":"no CNI","lastHeartbeatTime":%q}]}}`,
			ready, planned.UTC().Format(time.RFC3339))
	}
	logged := func(message string) []string { return []string{"E0102 03:04:05.000006 2 kubelet.go:1] " + message} }
	fatal := logged(`"Failed to start ContainerManager" err="no cgroup /pods"`)

	for name, c := range map[string]struct {
		kubelet *scriptedKubelet
		goal    config.WaitFor
		code    fault.Code
		says    string
	}{
		"registers and stays up": {&scriptedKubelet{states: states{{Starting: true}, fresh}, events: []string{node("False")}},
			config.WaitRegistered, fault.OK, ""},
		"turns Ready": {&scriptedKubelet{states: states{fresh}, events: []string{node("False"), node("True")}},
			config.WaitReady, fault.OK, ""},
		"dies once registered": {&scriptedKubelet{states: states{fresh, dead}, events: []string{node("False")}, log: fatal},
			config.WaitRegistered,
			fault.KubeletStart,
			"kubelet exited: Failed to start ContainerManager: no cgroup /pods; fix kubelet.flags.--cgroup-root"},
		"dies behind an old Ready": {&scriptedKubelet{states: states{fresh, dead}, node: node("True"), log: fatal},
			config.WaitReady, fault.KubeletStart, "no cgroup"},
		"dies once healthy": {&scriptedKubelet{states: states{fresh, dead}, log: fatal}, config.WaitHealthy,
			fault.KubeletStart, "no cgroup"},
		"is restarted unseen": {&scriptedKubelet{states: states{fresh, next}, log: fatal}, config.WaitStarted,
			fault.KubeletStart, "no cgroup"},
		"is killed": {&scriptedKubelet{states: states{dead}}, config.WaitReady, fault.KubeletStart,
			"logged no error; its service is failed, signal 9"},
		"never starts": {&scriptedKubelet{states: states{{Detail: "a Condition"}}}, config.WaitReady,
			fault.KubeletStart, "has not started: its service is a Condition"},
		"times out unhealthy": {&scriptedKubelet{states: states{old}, unhealthy: true}, config.WaitHealthy,
			fault.KubeletStart, "syncloop failed"},
		"times out not Ready": {&scriptedKubelet{states: states{old}, node: node("False")}, config.WaitReady,
			fault.NodeNotReady, ": no CNI"},
		"times out unregistered": {&scriptedKubelet{
			states: states{old}, log: logged(`"Unable to register node with API server" err="bad label"`),
		},
			config.WaitRegistered, fault.NodeNotReady, "kubelet says: Unable to register node with API server: bad label"},
		"times out in TLS bootstrap": {&scriptedKubelet{states: states{old}, noKubeconfig: true}, config.WaitRegistered,
			fault.NodeNotReady, "kubectl get csr"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			timeout := time.Minute
			if strings.HasPrefix(name, "times out") {
				timeout = 1500 * time.Millisecond
			}
			err := c.kubelet.wait(t, c.goal, planned, timeout)
			if said := fmt.Sprintf("%v; %s", err, fault.RemedyOf(err)); fault.CodeOf(err) != c.code ||
				!strings.Contains(said, c.says) {
				t.Errorf("got code %d, %q; want %d, %q", fault.CodeOf(err), said, c.code, c.says)
			}
		})
	}

	t.Run("each new cause is reported", func(t *testing.T) {
		var causes []string
		kubelet := &scriptedKubelet{
			states: states{{Starting: true}, {Starting: true}, fresh},
			late:   make(chan string, 1),
		}
		// Each cause is lifted only once it has been reported.
		lifts := map[string]string{"node vm1 is not registered": node("False"), "node vm1 is not Ready: no CNI": node("True")}
		kubelet.listen = func(cause error) {
			causes = append(causes, cause.Error())
			if next, ok := lifts[cause.Error()]; ok {
				delete(lifts, cause.Error())
				kubelet.late <- next
			}
		}
		err := kubelet.wait(t, config.WaitReady, planned, time.Minute)
		want := []string{"kubelet's service is still starting", "node vm1 is not registered", "node vm1 is not Ready: no CNI"}
		if err != nil || !slices.Equal(slices.Compact(causes), want) {
			t.Errorf("got %v after %q, want %q", err, causes, want)
		}
	})

	t.Run("an untouched kubelet is not waited on", func(t *testing.T) {
		kubelet := &scriptedKubelet{states: states{old, dead}, node: node("False")}
		if err := kubelet.wait(t, config.WaitHealthy, planned, time.Minute); err != nil || kubelet.asked.Load() != 1 {
			t.Errorf("got %v after %d questions", err, kubelet.asked.Load())
		}
	})
}
