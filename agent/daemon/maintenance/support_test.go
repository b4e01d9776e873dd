package maintenance_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/config"
	"azure-node-agent/agent/daemon/maintenance"
	"azure-node-agent/metadata"
	"azure-node-agent/test/must"
	"azure-node-agent/test/standin"
)

const (
	vmName = "pool1_3"
	// aPoll is long enough for the loop to have seen and acted on any change.
	aPoll = 1100 * time.Millisecond
)

// nodeState is the cluster's side. The tests in test/e2e have the real one, but cannot let hours pass.
type nodeState struct {
	cordoned  bool
	condition string
	reasons   []string
	// held is why a pod stays. away has the API server take requests and never answer.
	held string
	away bool
}

// world is one VM, on a clock that only its test moves.
type world struct {
	*testing.T
	imds *standin.IMDS
	log  *logtest.Hook
	stop func()

	mu    sync.Mutex
	state nodeState
}

func inWorld(t *testing.T, name string, test func(*world)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := &world{T: t, imds: standin.NewIMDS(standin.NewVM(vmName, "10.0.0.4")), stop: func() {}}
			defer func() { w.stop() }()
			test(w)
		})
	})
}

// start ends the loop that is running, as a reboot does, and gives a new one time for a poll.
func (w *world) start(settings config.Maintenance) {
	w.stop()
	log, hook := logtest.NewNullLogger()
	ctx, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	running.Go(func() {
		maintenance.Run(ctx, maintenance.Options{
			Config: settings, Log: log, Connect: func(logrus.FieldLogger) (maintenance.Node, error) { return w, nil },
			IMDS: must.Value(metadata.NewClient(metadata.Options{Transport: standin.Transport(w.imds)})),
		})
	})
	w.log, w.stop = hook, func() { cancel(); running.Wait() }
	time.Sleep(aPoll)
}

func (w *world) schedule(event standin.Event) (id string) {
	id = w.imds.ScheduleEvent(event)
	time.Sleep(aPoll)
	return id
}

func (w *world) end(id string) {
	w.imds.EndEvent(id)
	time.Sleep(aPoll)
}

func (w *world) change(change func(*nodeState)) nodeState {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.state)
	return w.state
}

func (w *world) node() nodeState { return w.change(func(*nodeState) {}) }
func (w *world) hold(why string) { w.change(func(s *nodeState) { s.held = why }) }
func (w *world) setAway(is bool) { w.change(func(s *nodeState) { s.away = is }) }

// want takes "cordoned", "approved", both or neither.
func (w *world) want(id, want string) {
	w.Helper()
	var got []string
	if w.node().cordoned {
		got = append(got, "cordoned")
	}
	if w.imds.Approved(id) {
		got = append(got, "approved")
	}
	if strings.Join(got, " ") != want {
		w.Fatalf("it is %q, want %q; the log: %q", got, want, w.logged(""))
	}
}

// wantShown takes the start of the condition's message, and the reasons of all Events so far.
func (w *world) wantShown(condition string, reasons ...string) {
	w.Helper()
	got := w.node()
	if !strings.HasPrefix(got.condition, condition) || (condition == "") != (got.condition == "") ||
		!slices.Equal(got.reasons, reasons) {
		w.Fatalf("the Node shows %q and %q, want %q and %q", got.condition, got.reasons, condition, reasons)
	}
}

func (w *world) logged(words string) (lines []string) {
	for _, entry := range w.log.AllEntries() {
		if strings.Contains(entry.Message, words) {
			lines = append(lines, entry.Message)
		}
	}
	return lines
}

func (w *world) polls() int {
	return len(slices.DeleteFunc(w.imds.Requests(), func(r standin.Request) bool { return r.Path != standin.EventsPath }))
}

func (w *world) request(ctx context.Context, change func(*nodeState)) error {
	if w.node().away {
		select {
		case <-ctx.Done():
		case <-time.After(15 * time.Second):
		}
		return errors.New("the API server does not answer")
	}
	w.change(change)
	return ctx.Err()
}

func (w *world) Drain(ctx context.Context, _ cluster.Purpose, show func(cluster.DrainProgress)) error {
	if err := w.request(ctx, func(s *nodeState) { s.cordoned = true }); err != nil {
		return err
	}
	if why := w.node().held; why != "" {
		show(cluster.DrainProgress{Remaining: []cluster.HeldPod{{Pod: "default/web", Why: why}}})
	}
	for w.node().held != "" {
		select {
		case <-ctx.Done():
			return errors.New("not drained in time")
		case <-time.After(100 * time.Millisecond):
		}
	}
	return nil
}

func (w *world) Uncordon(ctx context.Context, _ ...cluster.Purpose) (cluster.Cordon, error) {
	return cluster.Cordon{}, w.request(ctx, func(s *nodeState) { s.cordoned = false })
}

func (w *world) ShowVMEvents(ctx context.Context, description string) error {
	return w.request(ctx, func(s *nodeState) { s.condition = description })
}

func (w *world) HideVMEvents(ctx context.Context) error { return w.ShowVMEvents(ctx, "") }

func (w *world) WarnOnce(ctx context.Context, _, reason, _ string) error {
	return w.request(ctx, func(s *nodeState) {
		if !slices.Contains(s.reasons, reason) {
			s.reasons = append(s.reasons, reason)
		}
	})
}

func (w *world) Close() {}
