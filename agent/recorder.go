package agent

import (
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/secret"
)

// recorder keeps the report up to date, on disk and for the observer. All text passes through
// it, so this is where secrets that other programs repeated are taken out.
type recorder struct {
	options Options

	mu       sync.Mutex
	report   Report
	failures map[string]error
	onDisk   bool
	// changes counts the updates to the report.
	changes int

	// writing orders the writes, so that one write serves all the steps that waited for it.
	writing sync.Mutex
	written int
}

func newRecorder(options Options) *recorder {
	report := Report{Result: ResultRunning, DryRun: options.DryRun, StartedAt: time.Now(), Steps: []StepReport{}}
	return &recorder{options: options, report: report, failures: map[string]error{}}
}

// keepOnDisk is called once the lock is held.
func (r *recorder) keepOnDisk() { r.persist(r.update(func() { r.onDisk = !r.options.DryRun })) }

func (r *recorder) warn(warnings ...string) {
	r.update(func() { r.report.Warnings = append(r.report.Warnings, redactAll(warnings)...) })
}

func (r *recorder) list(steps []resource.Step) {
	r.update(func() {
		for _, step := range steps {
			r.report.Steps = append(r.report.Steps, StepReport{Name: step.Name, Status: StatusPending, Changes: []Change{}})
		}
	})
}

// begin returns once the report on disk names the step.
func (r *recorder) begin(name string) {
	r.persist(r.update(func() { r.step(name).Status = StatusRunning }))
}

func (r *recorder) end(step StepReport, err error) {
	if err != nil {
		step.Status, step.Reason, step.Remedy = StatusFailed, err.Error(), secret.Redact(fault.RemedyOf(err))
	}
	step.Reason, step.Warnings = secret.Redact(step.Reason), redactAll(step.Warnings)
	step.Changes = append([]Change{}, step.Changes...)
	for i := range step.Changes {
		change := &step.Changes[i]
		change.Target, change.Detail = secret.Redact(change.Target), secret.Redact(change.Detail)
	}
	version := r.update(func() {
		*r.step(step.Name), r.failures[step.Name] = step, err
		r.report.Changed = r.report.Changed || len(step.Changes) > 0
	})
	// Most often the next step's beginning has written the report by then.
	time.AfterFunc(50*time.Millisecond, func() { r.persist(version) })
}

// finish ends the report with err, or else with the first step that failed.
func (r *recorder) finish(err error) Report {
	r.persist(r.update(func() {
		for _, step := range r.report.Steps {
			if err == nil && r.failures[step.Name] != nil {
				err, r.report.FailedStep = r.failures[step.Name], step.Name
			}
		}
		r.report.Result, r.report.ExitCode = ResultSucceeded, fault.CodeOf(err)
		if err == nil {
			return
		}
		r.report.Result = ResultFailed
		r.report.Error, r.report.Remedy = secret.Redact(err.Error()), secret.Redact(fault.RemedyOf(err))
		if invalid, ok := errors.AsType[*config.InvalidError](err); ok {
			for _, finding := range invalid.Findings.Errors() {
				finding.Message = secret.Redact(finding.Message)
				r.report.Findings = append(r.report.Findings, finding)
			}
		}
	}))
	return r.current()
}

func (r *recorder) current() Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.snapshot()
}

func (r *recorder) failure(step string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failures[step]
}

func (r *recorder) step(name string) *StepReport {
	return &r.report.Steps[slices.IndexFunc(r.report.Steps, func(step StepReport) bool { return step.Name == name })]
}

func (r *recorder) snapshot() Report {
	report := r.report
	report.Steps = slices.Clone(report.Steps)
	return report
}

// update does nothing to a finished report, which abandoned work might still try to add to.
func (r *recorder) update(change func()) (version int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.report.Result != ResultRunning {
		return r.changes
	}
	change()
	r.report.DurationMs = time.Since(r.report.StartedAt).Milliseconds()
	r.changes++
	if r.options.Observe != nil {
		r.options.Observe(r.snapshot())
	}
	return r.changes
}

// persist makes sure that the disk has at least that version. A report that cannot be written
// is no reason to leave a node unprovisioned.
func (r *recorder) persist(version int) {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.mu.Lock()
	report, latest, onDisk := r.snapshot(), r.changes, r.onDisk
	r.mu.Unlock()
	if !onDisk || r.written >= version {
		return
	}
	r.written = latest

	node := r.options.Host
	write := node.Files.WriteFile
	if report.Result == ResultRunning {
		// Progress is written often, so it is kept small and not synced.
		write = node.Files.WriteVolatile
		for i := range report.Steps {
			report.Steps[i].Changes = withoutDiffs(report.Steps[i].Changes)
		}
	}
	content, err := json.Marshal(report)
	if err == nil {
		err = write(reportPath(node.Layout), append(content, '\n'), private)
	}
	if err != nil && report.Result != ResultRunning {
		r.options.Log.Warnf("cannot save the report: %v", err)
		saveOutcome(node, report)
	}
}

// saveOutcome keeps an earlier run's report from passing for this one's on a full disk. The room that
// it took is enough for a report without its steps.
func saveOutcome(node host.Host, report Report) {
	report.Steps = []StepReport{}
	content, err := json.Marshal(report)
	if err == nil && node.Files.Remove(reportPath(node.Layout)) == nil {
		_ = node.Files.WriteFile(reportPath(node.Layout), append(content, '\n'), private)
	}
}

func withoutDiffs(changes []Change) []Change {
	changes = slices.Clone(changes)
	for i := range changes {
		changes[i].Diff = ""
	}
	return changes
}

func redactAll(texts []string) (redacted []string) {
	for _, text := range texts {
		redacted = append(redacted, secret.Redact(text))
	}
	return redacted
}
