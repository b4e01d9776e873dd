package bundle

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/inspect"
	"azure-node-agent/agent/report"
	"azure-node-agent/cmd/agent/internal/display"
	"azure-node-agent/steps/doctor"
)

// partTimeout keeps a service that is down from holding up the bundle that would show it.
const partTimeout = 20 * time.Second

// faultyPlanTimeout is the dry run's time once doctor has found a fault, which it would only wait for.
const faultyPlanTimeout = 2 * time.Second

// Collect returns a tar.gz. It copies no file of the node's: each part is printed afresh.
func Collect(ctx context.Context, node inspect.Examined, version any) ([]byte, error) {
	b, view := &bundle{parts: map[string][]byte{}}, node.Engine.Host.View()
	ctx, cancel := context.WithTimeout(ctx, partTimeout)
	defer cancel()
	var group sync.WaitGroup
	group.Go(func() {
		for _, err := range doctor.LearnSecrets(ctx, node.Options, node.Managed) {
			b.note("a secret could not be read, so logs are cleared of it only if the node's files hold it or by its "+
				"shape: %v", err)
		}
	})
	group.Go(func() {
		checkup := node.Checkup(ctx)
		b.addJSON("doctor.json", checkup, nil)
		b.add("doctor.txt", display.Checkup(checkup), nil)
		timeout := partTimeout
		if checkup.Result == report.ResultFailed {
			timeout = faultyPlanTimeout
		}
		b.addPlan(ctx, node, timeout)
	})
	group.Go(func() {
		last, err := report.Last(view)
		b.addJSON("report.json", last, err)
		b.addJSON("status.json", inspect.StatusOf(ctx, node.Engine, last), nil)
	})
	group.Go(func() { b.addUnits(ctx, view) })
	b.addJSON("version.json", version, nil)
	group.Wait()
	return b.archive()
}

func (b *bundle) addPlan(ctx context.Context, node inspect.Examined, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	plan, err := node.Plan(ctx)
	b.addJSON("plan.json", plan, err)
	var config []byte
	if err == nil {
		config, err = node.Config.View().YAML()
	}
	b.add("config.yaml", config, err)
}

func (b *bundle) addUnits(ctx context.Context, node host.View) {
	if !node.Live() {
		b.note("units.txt and the journals were not collected: they need the running node, not --root")
		return
	}
	var states []byte
	for _, unit := range node.NodeServices() {
		switch status, err := node.Services.Status(ctx, unit); {
		case err != nil:
			b.note("units.txt lacks %s: %v", unit, err)
		case !status.Exists:
			states = fmt.Appendf(states, "%s: not installed\n", unit)
			continue
		default:
			states = fmt.Appendf(states, "%s: %s, enabled %t, PID %d, started %s\n",
				unit, status.Detail, status.Enabled, status.PID, status.Since.UTC().Format(time.RFC3339))
		}
		lines, err := node.Services.Log(ctx, unit, time.Time{})
		b.add("journal/"+unit+".log", []byte(strings.Join(append(lines, ""), "\n")), err)
	}
	b.add("units.txt", states, nil)
}
