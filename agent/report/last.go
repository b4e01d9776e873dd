package report

import (
	"cmp"
	"encoding/json"
	"errors"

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
