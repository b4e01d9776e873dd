package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

// Report is the account of one run. It holds no secret.
type Report struct {
	Result   Result     `json:"result"`
	ExitCode fault.Code `json:"exitCode"`
	// Changed says whether anything changed, or in a dry run would.
	Changed bool `json:"changed"`
	DryRun  bool `json:"dryRun"`
	// Held says why a run that succeeded has left steps for later.
	Held string `json:"held,omitempty"`
	// RolledBack says that the run failed and the last good state is back.
	RolledBack bool `json:"rolledBack,omitempty"`
	// Error is the cause of the first failure, in the graph's order.
	Error      string `json:"error"`
	Remedy     string `json:"remedy,omitempty"`
	FailedStep string `json:"failedStep,omitempty"`
	// Findings are the config's errors, if they are the cause.
	Findings   config.Findings `json:"findings,omitempty"`
	Warnings   []string        `json:"warnings,omitempty"`
	StartedAt  time.Time       `json:"startedAt"`
	DurationMs int64           `json:"durationMs"`
	Steps      []StepReport    `json:"steps"`
}

// Changes returns the changes of all the steps.
func (r Report) Changes() []Change {
	changes := []Change{}
	for _, step := range r.Steps {
		changes = append(changes, step.Changes...)
	}
	return changes
}

// Outcome is the report in one line, for the console and the unit's status.
func (r Report) Outcome() string {
	if r.Held != "" && r.Result != ResultFailed {
		return "is " + r.Held
	}
	if r.Result != ResultFailed {
		return fmt.Sprintf("%s in %d ms, changes: %d", r.Result, r.DurationMs, len(r.Changes()))
	}
	cause := strings.ReplaceAll(r.Error, "\n", "; ")
	if r.FailedStep != "" {
		cause = "step " + r.FailedStep + ": " + cause
	}
	if r.RolledBack {
		cause += "; rolled back to the last good state"
	}
	return fmt.Sprintf("failed: %s (exit %d)", cause, r.ExitCode)
}

// Result is how a run stands.
type Result string

// The results.
const (
	ResultRunning   Result = "running"
	ResultSucceeded Result = "succeeded"
	ResultFailed    Result = "failed"
)

// StepReport is the account of one step.
type StepReport struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	// Reason is what the step decided, or why it was skipped, blocked or failed.
	Reason     string   `json:"reason"`
	Remedy     string   `json:"remedy,omitempty"`
	DurationMs int64    `json:"durationMs"`
	Changes    []Change `json:"changes"`
	Warnings   []string `json:"warnings,omitempty"`
}

// Status is how a step stands.
type Status string

// The statuses. The first two appear only while the run is under way.
const (
	StatusPending   Status = "pending"
	StatusRunning   Status = "running"
	StatusChanged   Status = "changed"
	StatusUnchanged Status = "unchanged"
	StatusSkipped   Status = "skipped"
	StatusFailed    Status = "failed"
	StatusBlocked   Status = "blocked"
)

// Ended reports whether the status is final.
func (s Status) Ended() bool { return s != StatusPending && s != StatusRunning }

// Change is one thing that was done, or in a dry run would be.
type Change struct {
	Kind Kind `json:"kind"`
	// Target is a path, a name or a key.
	Target string `json:"target"`
	// Action is a verb: create, update, delete, restore, start, restart, stop, enable, disable,
	// set, load or run.
	Action string `json:"action"`
	Detail string `json:"detail,omitempty"`
	// Diff is a unified diff with secrets masked.
	Diff string `json:"diff,omitempty"`
}

// Kind is a kind of resource.
type Kind string

// The kinds.
const (
	KindFile      Kind = "file"
	KindDirectory Kind = "directory"
	KindService   Kind = "service"
	KindSysctl    Kind = "sysctl"
	KindModule    Kind = "module"
	KindUser      Kind = "user"
	KindAction    Kind = "action"
)

func reportPath(layout host.Layout) string { return layout.Join(layout.Paths.StateDir, "report.json") }

// LastReport returns the report of the current or the last run, or fs.ErrNotExist. A run that was
// killed is returned as failed, at the step it had reached.
func LastReport(node host.View) (Report, error) {
	report, err := readReport(node)
	if err != nil || report.Result != ResultRunning || Busy(node) {
		return report, err
	}
	// The run may have ended between the read and the look at the lock.
	again, err := readReport(node)
	if err != nil || again.Result != ResultRunning || !again.StartedAt.Equal(report.StartedAt) {
		return again, err
	}
	return asKilled(again), nil
}

func readReport(node host.View) (report Report, err error) {
	content, err := node.Files.ReadFile(reportPath(node.Layout))
	if err != nil {
		return report, diskError(err)
	}
	err = json.Unmarshal(content, &report)
	if err == nil && !report.addsUp() {
		err = errors.New("its result and exit code do not agree")
	}
	if err != nil {
		return Report{}, fault.New(fault.State, "%s is corrupt: %w", reportPath(node.Layout), err).Fix("the next run replaces it")
	}
	return report, nil
}

// addsUp keeps a damaged report from passing for a success: its code becomes that of `agent status`.
func (r Report) addsUp() bool {
	if r.Result == ResultFailed {
		return r.ExitCode > 0 && r.ExitCode < 256
	}
	return r.ExitCode == fault.OK && (r.Result == ResultRunning || r.Result == ResultSucceeded)
}

func asKilled(report Report) Report {
	report.Result, report.ExitCode = ResultFailed, fault.Interrupted
	report.Error, report.Remedy = "the run was killed, or the machine stopped, before it ended", "run it again; that is safe"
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

// err is for callers that have no use for a report.
func (r Report) err() error {
	if r.Result != ResultFailed {
		return nil
	}
	return fault.New(r.ExitCode, "%s", r.Error).Fix("%s", r.Remedy)
}
