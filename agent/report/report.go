// Package report holds what a run says: while it is under way, on the disk, and afterwards.
package report

import (
	"fmt"
	"strings"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
)

// Run is the account of one run. It holds no secret.
type Run struct {
	Result   Result     `json:"result"`
	ExitCode fault.Code `json:"exitCode"`
	// Revision names the config that the run is applying, and at its end the one that the node is on.
	Revision string `json:"revision,omitempty"`
	// TriedRevision is the run's own config, if the node is not on that.
	TriedRevision string `json:"triedRevision,omitempty"`
	// ByDaemon is set if the daemon made the run.
	ByDaemon bool `json:"byDaemon,omitempty"`
	// Changed says whether anything changed, or in a dry run would.
	Changed bool `json:"changed"`
	DryRun  bool `json:"dryRun"`
	// Held says why a run that succeeded has left steps for later.
	Held string `json:"held,omitempty"`
	// RolledBack says that the run failed and the last good revision is back.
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
	Steps      []Step          `json:"steps"`
	// Checks say what is in effect. A dry run makes none.
	Checks []Check `json:"checks,omitempty"`
}

// Changes returns the changes of all the steps.
func (r Run) Changes() []Change {
	changes := []Change{}
	for _, step := range r.Steps {
		changes = append(changes, step.Changes...)
	}
	return changes
}

// Outcome is the report in one line, for the console and the unit's status.
func (r Run) Outcome() string {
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
		cause += "; rolled back to the last good revision"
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

// Step is the account of one step.
type Step struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	// Reason is what the step decided, why it was skipped, blocked or failed, or what it is waiting for.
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
	// set, load, run or keep.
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
	KindFirewall  Kind = "firewall"
	KindUser      Kind = "user"
	KindAction    Kind = "action"
)

// Err is for callers that have no use for a report.
func (r Run) Err() error {
	if r.Result != ResultFailed {
		return nil
	}
	return fault.New(r.ExitCode, "%s", r.Error).Fix("%s", r.Remedy)
}
