// Package health answers the probes of Azure's Application Health extension and of load balancers.
package health

import (
	"context"
	"io"
	stdlog "log"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/retry"
)

const (
	// One verdict serves every probe for this long, so that no client can put load on kubelet.
	verdictLife  = time.Second
	checkTimeout = 4 * time.Second
	// A run restarts kubelet and the runtime. A node that was healthy stays so through that, for this long.
	restartGrace = time.Minute

	readTimeout    = 5 * time.Second
	maxConnections = 256
)

// Options describes the endpoint.
type Options struct {
	Address string
	// Check says why the node is unhealthy, from what this machine alone knows.
	Check func(context.Context) error
	// Changing reports whether a run is under way.
	Changing func() bool
	// Trouble is told why the port cannot be opened, and nil once it is.
	Trouble func(error)
	Log     logrus.FieldLogger
}

// Serve answers until the context ends. It keeps trying for a port that is taken, or an address that is not up yet.
func Serve(ctx context.Context, options Options) {
	schedule := retry.Schedule{First: 100 * time.Millisecond, Longest: 5 * time.Second,
		OnRetry: func(err error, _ time.Duration) { options.Trouble(err) }}
	_ = retry.Do(ctx, schedule, func(ctx context.Context) error {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", options.Address)
		if err != nil {
			return err
		}
		options.Trouble(nil)
		return serve(ctx, listener, options)
	})
}

func serve(ctx context.Context, listener net.Listener, options Options) error {
	server := &http.Server{
		Handler: &endpoint{Options: options}, ConnState: new(connections).track,
		ReadTimeout: readTimeout, WriteTimeout: 2*checkTimeout + readTimeout, MaxHeaderBytes: 8 << 10,
		// Clients must not be able to fill the journal.
		ErrorLog: stdlog.New(io.Discard, "", 0), DisableGeneralOptionsHandler: true,
	}
	server.SetKeepAlivesEnabled(false)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return server.Serve(listener)
}

type endpoint struct {
	Options

	mu      sync.Mutex
	healthy bool
	// judged is the time of the latest verdict, and passed that of the latest check that found no fault.
	judged, passed time.Time
}

// ServeHTTP gives the status for binary states and load balancers, and the body for rich states.
func (e *endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path != "/healthz":
		w.WriteHeader(http.StatusNotFound)
		return
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	status, state := http.StatusServiceUnavailable, "Unhealthy"
	if e.isHealthy() {
		status, state = http.StatusOK, "Healthy"
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, `{"ApplicationHealthState": "`+state+`"}`)
}

// isHealthy does not use the request's context: a client that hangs up must not spoil the others' verdict.
func (e *endpoint) isHealthy() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.judged) < verdictLife {
		return e.healthy
	}
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
	defer cancel()
	// The run may start or end during the check.
	changing := e.Changing()
	err := e.Check(ctx)
	if err == nil {
		e.passed = time.Now()
	}
	healthy := err == nil || time.Since(e.passed) < restartGrace && (changing || e.Changing())
	switch isNews := healthy != e.healthy || e.judged.IsZero(); {
	case isNews && healthy:
		e.Log.Info("/healthz says healthy")
	case isNews:
		e.Log.Warnf("/healthz says unhealthy: %v", err)
	}
	e.healthy, e.judged = healthy, time.Now()
	return healthy
}

// connections makes room for a new one by closing the oldest. To refuse the new one instead would let
// slow clients shut out the probe, and so get the VM replaced.
type connections struct {
	mu   sync.Mutex
	open []net.Conn
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch state {
	case http.StateNew:
		if c.open = append(c.open, conn); len(c.open) > maxConnections {
			_ = c.open[0].Close()
			c.open = slices.Delete(c.open, 0, 1)
		}
	case http.StateClosed:
		c.open = slices.DeleteFunc(c.open, func(other net.Conn) bool { return other == conn })
	default:
	}
}
