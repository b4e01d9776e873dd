package health

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"azure-node-agent/test/must"
)

const (
	healthy   = `{"ApplicationHealthState": "Healthy"}`
	unhealthy = `{"ApplicationHealthState": "Unhealthy"}`
)

// machine is what an endpoint asks.
type machine struct {
	fault    error
	changing bool
	checks   int
}

func (m *machine) options() Options {
	log, _ := logtest.NewNullLogger()
	return Options{
		Log: log, Changing: func() bool { return m.changing },
		Check: func(context.Context) error { m.checks++; return m.fault },
	}
}

func wantAnswer(t *testing.T, e *endpoint, method, path string, status int, body string) {
	t.Helper()
	got := httptest.NewRecorder()
	e.ServeHTTP(got, httptest.NewRequestWithContext(t.Context(), method, path, nil))
	if got.Code != status || got.Body.String() != body {
		t.Errorf("%s %s: got %d %q, want %d %q", method, path, got.Code, got.Body, status, body)
	}
}

func TestItRevealsOnlyTheVerdict(t *testing.T) {
	m := &machine{fault: errors.New("kubelet is not healthy")}
	e := &endpoint{Options: m.options()}
	wantAnswer(t, e, http.MethodGet, "/healthz", 503, unhealthy)
	wantAnswer(t, e, http.MethodGet, "/healthz?verbose", 503, unhealthy)
	wantAnswer(t, e, http.MethodPost, "/healthz", 405, "")
	for _, path := range []string{"/", "/healthz/", "/metrics", "/debug/pprof/"} {
		wantAnswer(t, e, http.MethodGet, path, 404, "")
	}
}

func TestVerdictsOverTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := errors.New("kubelet is not healthy")
		m := &machine{}
		e := &endpoint{Options: m.options()}
		for _, moment := range []struct {
			what     string
			after    time.Duration
			fault    error
			changing bool
			status   int
		}{
			{"a first run", 0, down, true, 503},
			{"kubelet is up", time.Second, nil, false, 200},
			{"a run restarts kubelet", 5 * time.Second, down, true, 200},
			{"it does not come back", time.Minute, down, true, 503},
			{"it is rolled back", time.Second, nil, false, 200},
			{"kubelet dies", time.Second, down, false, 503},
		} {
			t.Log(moment.what)
			time.Sleep(moment.after)
			*m = machine{fault: moment.fault, changing: moment.changing}
			for range 100 {
				wantAnswer(t, e, http.MethodGet, "/healthz", moment.status,
					map[int]string{200: healthy, 503: unhealthy}[moment.status])
			}
			if m.checks != 1 {
				t.Errorf("100 probes made %d checks", m.checks)
			}
		}
	})
}

func TestACheckThatHangsIsUnhealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &endpoint{Options: new(machine).options()}
		e.Check = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		wantAnswer(t, e, http.MethodGet, "/healthz", 503, unhealthy)
	})
}

func TestAPortThatIsTakenAndSlowClients(t *testing.T) {
	holder := must.Value(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	options, troubles := new(machine).options(), make(chan error, 100)
	options.Address, options.Trouble = holder.Addr().String(), func(err error) { troubles <- err }
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	serving.Go(func() { Serve(t.Context(), options) })
	if <-troubles == nil {
		t.Fatal("it claims a port that is taken")
	}
	must.Succeed(t, holder.Close())
	for <-troubles != nil {
		t.Log("the port is not open yet")
	}

	var slow []net.Conn
	for range maxConnections + 20 {
		conn := must.Value(new(net.Dialer).DialContext(t.Context(), "tcp", options.Address))
		t.Cleanup(func() { _ = conn.Close() })
		_, _ = io.WriteString(conn, "GET /healthz HTTP/1.1\r\nHost: a\r\n")
		slow = append(slow, conn)
	}
	probe := must.Value(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+options.Address+"/healthz", nil))
	answer, err := new(http.Transport).RoundTrip(probe)
	must.Succeed(t, err)
	defer answer.Body.Close()
	if body := must.Value(io.ReadAll(answer.Body)); answer.StatusCode != http.StatusOK || string(body) != healthy {
		t.Errorf("beside slow clients, the probe got %s %q", answer.Status, body)
	}
	// The oldest have made room, and the others run out of time.
	for i, conn := range slow {
		must.Succeed(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
		if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("slow client %d is still connected", i)
		}
	}
}
