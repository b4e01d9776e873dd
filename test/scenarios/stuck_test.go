//go:build linux

package scenarios

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

const bootstrapKubeconfig = "node/var/lib/kubelet/bootstrap-kubeconfig"

func TestAStuckRunGivesWay(t *testing.T) {
	t.Parallel()
	sideBySide(t, map[string]func(*daemonFolder){
		"to a corrected endpoint": func(f *daemonFolder) {
			gaveWay := f.stuckRun(joining(f.wrongEndpoint(), joinToken), "HTTP 503")
			f.save(defaultConfig, joining(newAPIServer(f.t).endpoint, joinToken))
			f.succeed(f.provision("--timeout", "1m"))
			gaveWay()
			f.expect(f.read(f.t, bootstrapKubeconfig), joinToken)
		},
		"to a corrected token": func(f *daemonFolder) {
			server := newAPIServer(f.t)
			gaveWay := f.stuckRun(joining(server.endpoint, "zzzzzz.0123456789abcdef"), "token")
			f.save(defaultConfig, joining(server.endpoint, joinToken))
			f.succeed(f.provision("--timeout", "1m"))
			gaveWay()
			f.expect(f.read(f.t, bootstrapKubeconfig), joinToken)
		},
		"to a config that the daemon sees": func(f *daemonFolder) {
			gaveWay := f.stuckRun(joining(f.wrongEndpoint(), joinToken), "HTTP 503")
			f.launch()
			f.save(defaultConfig, joining(newAPIServer(f.t).endpoint, joinToken))
			f.untilHolds(bootstrapKubeconfig, joinToken)
			gaveWay()
		},
		"to a reset": func(f *daemonFolder) {
			gaveWay := f.stuckRun(joining(f.wrongEndpoint(), joinToken), "HTTP 503")
			f.succeed(f.command("reset", "--yes", "--timeout", "1m"))
			gaveWay()
			f.expectNowhere(stateDir, "revision")
		},
		"to a rollback": func(f *daemonFolder) {
			f.save(defaultConfig, f.config(31, false))
			good := reportOf(f.t, f.provision(), 0).Revision
			gaveWay := f.stuckRun(joining(f.wrongEndpoint(), joinToken), "HTTP 503")
			f.same("the revision", reportOf(f.t, f.command("rollback", "--timeout", "1m"), 0).Revision, good)
			gaveWay()
			f.expect(f.read(f.t, kubeletFlags), "--max-pods=31")
		},
		"in the daemon's dry run": func(f *daemonFolder) {
			f.save(defaultConfig, joining(f.wrongEndpoint(), joinToken))
			f.launch()
			f.until("the cause in the status", func() bool { return strings.Contains(f.status(), "HTTP 503") })
			f.save(defaultConfig, joining(newAPIServer(f.t).endpoint, joinToken))
			f.untilHolds(bootstrapKubeconfig, joinToken)
			f.until("the cause to go", func() bool { return !strings.Contains(f.status(), "HTTP 503") })
		},
	})
}

func (f *daemonFolder) wrongEndpoint() string {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	f.t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// stuckRun returns once the status shows why discovery is retrying.
func (f *daemonFolder) stuckRun(config, cause string) (gaveWay func()) {
	f.t.Helper()
	f.save(defaultConfig, config)
	var output bytes.Buffer
	run := f.provision()
	run.Stdout, run.Stderr = &output, &output
	f.must(run.Start())
	f.t.Cleanup(func() { _, _ = run.Process.Kill(), run.Wait() })
	f.until("the cause in the status", func() bool {
		_, line, _ := strings.Cut(f.status(), " discovery ")
		line, _, _ = strings.Cut(line, "\n")
		return strings.Contains(line, cause)
	})
	return func() {
		f.t.Helper()
		f.same("the stuck run failed", run.Wait() != nil, true)
		f.expect(output.String(), "gave way")
	}
}
