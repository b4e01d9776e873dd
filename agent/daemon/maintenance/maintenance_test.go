package maintenance_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/config"
	"azure-node-agent/test/standin"
)

const budget = "The disruption budget web needs 1 healthy pods and has 1 currently"

var byDefault config.Maintenance

func TestSequences(t *testing.T) {
	for _, kind := range []string{"Reboot", "Redeploy", "Preempt", "Terminate"} {
		inWorld(t, kind+" is scheduled, starts and ends", func(w *world) {
			w.start(byDefault)
			w.hold("ending")
			id := w.schedule(standin.Event{Type: kind})
			w.want(id, "cordoned")
			w.wantShown(kind+" Scheduled: Sat, 01 Jan 2000 00:", kind+"Scheduled")
			w.hold("")
			time.Sleep(2 * aPoll)
			w.want(id, "cordoned approved")
			w.wantShown(kind+" Started", kind+"Scheduled")
			w.end(id)
			w.want(id, "approved")
			w.wantShown("", kind+"Scheduled")
		})
	}
	inWorld(t, "cancelled while a budget holds the drain", func(w *world) {
		w.start(byDefault)
		w.hold(budget)
		id := w.schedule(standin.Event{Type: "Redeploy"})
		time.Sleep(5 * time.Minute)
		w.want(id, "cordoned")
		w.wantShown("Redeploy Scheduled", "RedeployScheduled", "DrainHeldUp")
		w.end(id)
		w.want(id, "")
	})
	inWorld(t, "a hardware failure gives no notice", func(w *world) {
		w.start(byDefault)
		id := w.schedule(standin.Event{Type: "Reboot", Started: true})
		w.want(id, "cordoned")
		w.wantShown("Reboot Started", "RebootScheduled")
		w.end(id)
		w.want(id, "")
	})
	inWorld(t, "a week away", func(w *world) {
		w.start(byDefault)
		id := w.schedule(standin.Event{Type: "Redeploy", Notice: 7 * 24 * time.Hour})
		time.Sleep(20 * time.Minute)
		w.want(id, "")
		w.wantShown("Redeploy Scheduled: Sat, 08 Jan 2000", "RedeployScheduled")
	})
	inWorld(t, "the drain starts 15 minutes ahead", func(w *world) {
		w.start(byDefault)
		id := w.schedule(standin.Event{Type: "Redeploy", Notice: 30 * time.Minute})
		time.Sleep(15*time.Minute - 3*time.Second)
		w.want(id, "")
		time.Sleep(4 * time.Second)
		w.want(id, "cordoned approved")
	})
	inWorld(t, "the cordon lasts as long as any event", func(w *world) {
		w.start(byDefault)
		first := w.schedule(standin.Event{Type: "Reboot"})
		w.hold(budget)
		second := w.schedule(standin.Event{Type: "Redeploy"})
		w.want(second, "cordoned")
		w.end(first)
		w.want(second, "cordoned")
		w.end(second)
		w.want(second, "")
	})
	inWorld(t, "a reboot in the middle", func(w *world) {
		w.start(byDefault)
		id := w.schedule(standin.Event{Type: "Reboot"})
		w.start(byDefault)
		w.want(id, "cordoned approved")
		w.stop()
		w.imds.EndEvent(id)
		w.imds.FailEvents(standin.Fault{Status: http.StatusGone, Times: standin.Forever})
		w.start(byDefault)
		w.want(id, "cordoned approved")
		w.imds.ClearFaults()
		time.Sleep(aPoll)
		w.want(id, "approved")
	})
}

func TestWhatIsDrainedAndApproved(t *testing.T) {
	drainOn := func(types ...config.EventType) config.Maintenance {
		return config.Maintenance{DrainOn: append([]config.EventType{}, types...)}
	}
	neighbour, both, never := []string{"pool1_30"}, []string{"pool1_30", vmName}, config.Maintenance{Approve: new(false)}
	for _, test := range []struct {
		name     string
		settings config.Maintenance
		event    standin.Event
		want     string
	}{
		{"a neighbour's", byDefault, standin.Event{Type: "Preempt", Resources: neighbour}, ""},
		{"a neighbour's restart", byDefault, standin.Event{Type: "Reboot", ByUser: true, Resources: neighbour}, ""},
		{"shared", byDefault, standin.Event{Type: "Reboot", Resources: both}, "cordoned"},
		{"a shared restart", drainOn(), standin.Event{Type: "Reboot", ByUser: true, Resources: both}, ""},
		{"upper case", byDefault, standin.Event{Type: "Reboot", Resources: []string{"POOL1_3"}}, "cordoned approved"},
		{"Freeze", byDefault, standin.Event{Type: "Freeze"}, ""},
		{"Freeze, asked for", drainOn(config.EventFreeze), standin.Event{Type: "Freeze"}, "cordoned approved"},
		{"a new type", byDefault, standin.Event{Type: "Teleport", Notice: time.Minute}, ""},
		{"not in drainOn", drainOn(config.EventPreempt), standin.Event{Type: "Reboot"}, ""},
		{"approve is off", never, standin.Event{Type: "Reboot", ByUser: true}, "cordoned"},
		{"the owner's restart", byDefault, standin.Event{Type: "Reboot", ByUser: true}, "cordoned approved"},
		{"the owner's restart, not in drainOn", drainOn(), standin.Event{Type: "Reboot", ByUser: true}, "approved"},
		{"a deletion, not in drainOn", drainOn(), standin.Event{Type: "Terminate", ByUser: true}, ""},
		{"a clock that is slow", byDefault, standin.Event{Type: "Preempt", Notice: time.Hour}, "cordoned approved"},
	} {
		inWorld(t, test.name, func(w *world) {
			w.start(test.settings)
			id := w.schedule(test.event)
			time.Sleep(2 * time.Minute)
			w.want(id, test.want)
			if isOurs := !strings.Contains(test.name, "neighbour"); isOurs != (w.node().condition != "") {
				w.Errorf("the condition says %q", w.node().condition)
			}
		})
	}
}

func TestADrainThatDoesNotFinish(t *testing.T) {
	restart, platform := standin.Event{Type: "Reboot", ByUser: true}, standin.Event{Type: "Reboot"}
	for _, test := range []struct {
		name    string
		trouble func(*world)
		event   standin.Event
		want    string
	}{
		{"a restart, with no API server", func(w *world) { w.setAway(true) }, restart, "approved"},
		{"a restart, with no kubelet", func(w *world) { w.hold(cluster.Overdue) }, restart, "cordoned approved"},
		{"a restart, against a budget", func(w *world) { w.hold(budget) }, restart, "cordoned"},
		{"Azure's, with no API server", func(w *world) { w.setAway(true) }, platform, ""},
		{"Azure's, with no kubelet", func(w *world) { w.hold(cluster.Overdue) }, platform, "cordoned"},
	} {
		inWorld(t, test.name, func(w *world) {
			w.start(byDefault)
			test.trouble(w)
			id := w.schedule(test.event)
			time.Sleep(50 * time.Second)
			w.want(id, strings.TrimSpace(strings.TrimSuffix(test.want, "approved")))
			time.Sleep(40 * time.Second)
			w.want(id, test.want)
		})
	}
}

func TestTroubleDelaysNothingElse(t *testing.T) {
	inWorld(t, "one poll a second, with no API server", func(w *world) {
		w.setAway(true)
		w.start(byDefault)
		id, before := w.schedule(standin.Event{Type: "Redeploy"}), w.polls()
		time.Sleep(100 * time.Second)
		if polls := w.polls() - before; polls != 100 {
			w.Errorf("%d polls in 100 s", polls)
		}
		w.setAway(false)
		time.Sleep(40 * time.Second)
		w.want(id, "cordoned approved")
		w.wantShown("Redeploy Started", "RedeployScheduled")
	})
	inWorld(t, "a request that hangs hides no event", func(w *world) {
		w.imds.FailEvents(standin.Fault{Hang: true})
		w.start(byDefault)
		w.want(w.schedule(standin.Event{Type: "Preempt"}), "cordoned approved")
	})
	for name, fault := range map[string]standin.Fault{
		"hangs": {Hang: true}, "drops": {Drop: true}, "500": {Status: 500}, "404": {Status: 404},
		"429": {Status: 429, RetryAfter: time.Hour}, "no list": {Body: "{}"}, "no JSON": {Body: "<html>"},
	} {
		inWorld(t, "a known event is drained on time while IMDS fails: "+name, func(w *world) {
			w.start(byDefault)
			id := w.schedule(standin.Event{Type: "Redeploy", Notice: 16 * time.Minute})
			fault.Times = standin.Forever
			w.imds.FailEvents(fault)
			time.Sleep(80 * time.Second)
			w.want(id, "cordoned")
			if said := w.logged("cannot ask IMDS"); len(said) != 1 {
				w.Errorf("it said %q", said)
			}
			w.imds.ClearFaults()
			time.Sleep(20 * time.Second)
			// A fault with a body has answered the approval with 200.
			if fault.Body == "" {
				w.want(id, "cordoned approved")
			}
			if w.end(id); w.node().cordoned {
				w.Error("the cordon outlasts the event")
			}
		})
	}
	inWorld(t, "an IMDS without the service", func(w *world) {
		w.imds.SetStackHub(standin.StackHubVersion)
		w.start(byDefault)
		time.Sleep(time.Hour)
		if said := w.logged(""); len(said) != 1 || !strings.Contains(said[0], "no Scheduled Events") || w.polls() > 40 {
			w.Errorf("in an hour it asked %d times, and said %q", w.polls(), said)
		}
	})
}
