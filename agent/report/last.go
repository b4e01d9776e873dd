package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/store"
)

// Path is where the latest report is.
func Path(layout host.Layout) string { return layout.Join(layout.Paths.StateDir, "report.json") }

// MetricsPath is where the daemon's metrics go. The default is where Debian's node-exporter looks.
func MetricsPath(settings config.Daemon) string {
	return cmp.Or(settings.MetricsFile, "/var/lib/prometheus/node-exporter/azure-node-agent.prom")
}

// Last returns the report of the current or the last run, or fs.ErrNotExist. A run that was
// killed is returned as failed, at the step it had reached.
func Last(node host.View) (Run, error) {
	report, err := read(node)
	if err != nil || report.Result != ResultRunning || store.Busy(node) {
		return report, err
	}
	// The run may have ended between the read and the look at the lock.
	again, err := read(node)
	if err != nil || again.Result != ResultRunning || !again.StartedAt.Equal(report.StartedAt) {
		return again, err
	}
	return asKilled(again), nil
}

func read(node host.View) (report Run, err error) {
	content, err := node.Files.ReadFile(Path(node.Layout))
	if err != nil {
		return report, host.DiskFault(err)
	}
	err = json.Unmarshal(content, &report)
	if err == nil && !report.addsUp() {
		err = errors.New("its result and exit code do not agree")
	}
	if err != nil {
		return Run{}, fault.New(fault.State, "%s is corrupt: %w", Path(node.Layout), err).
			Fix("the next run replaces it")
	}
	return report, nil
}

// addsUp keeps a damaged report from passing for a success: its code becomes that of `agent status`.
func (r Run) addsUp() bool {
	if r.Result == ResultFailed {
		return r.ExitCode > 0 && r.ExitCode < 256
	}
	return r.ExitCode == fault.OK && (r.Result == ResultRunning || r.Result == ResultSucceeded)
}

func asKilled(report Run) Run {
	report.Result, report.ExitCode = ResultFailed, fault.Interrupted
	report.Error = "the run was killed, or the machine stopped, before it ended"
	report.Remedy = "run it again; that is safe"
	for i := range report.Steps {
		switch step := &report.Steps[i]; step.Status {
		case StatusRunning:
			step.Status, step.Reason = StatusFailed, report.Error
			if report.FailedStep == "" {
				report.FailedStep = step.Name
			}
		case StatusPending:
			step.Status, step.Reason = StatusBlocked, "the run ended first"
		default:
		}
	}
	return report
}

// Save returns no error: a report that cannot be written is no reason to leave a node unprovisioned.
func Save(node host.Host, log logrus.FieldLogger, report Run) {
	path, private := Path(node.Layout), host.Attributes{Mode: 0o600}
	if report.Result == ResultRunning {
		// Progress is written often, so it is kept small and not synced.
		for i := range report.Steps {
			report.Steps[i].Changes = withoutDiffs(report.Steps[i].Changes)
		}
		_ = node.Files.WriteVolatile(path, encode(report), private)
		return
	}
	if err := node.Files.WriteFile(path, encode(report), private); err != nil {
		log.Warnf("cannot save the report: %v", err)
		// An earlier run's must not pass for this one's. The room that it took is enough for one without steps.
		if report.Steps = []Step{}; node.Files.Remove(path) == nil {
			_ = node.Files.WriteFile(path, encode(report), private)
		}
	}
}

func encode(report Run) []byte {
	content, _ := json.Marshal(report)
	return append(content, '\n')
}

func withoutDiffs(changes []Change) []Change {
	changes = slices.Clone(changes)
	for i := range changes {
		changes[i].Diff = ""
	}
	return changes
}
