package report

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/secret"
)

// Progress reaches the disk this late, so that one write serves many updates.
const writeDelay = 50 * time.Millisecond

// Recorder keeps a run's report up to date, on the disk and for an observer. All text passes
// through it, so this is where secrets that other programs repeated are taken out.
type Recorder struct {
	// observe, if set, gets the report each time it changes, one call at a time. It must not keep the steps.
	observe func(Run)

	mu       sync.Mutex
	report   Run
	stepAt   map[string]int
	failures map[string]error
	// progress is when a step last started or ended.
	progress time.Time
	updates  int
	// save is set once the report belongs on the disk, and due while a delayed write is on its way.
	save func(Run)
	due  bool

	// writing orders the writes.
	writing sync.Mutex
	written int
}

// NewRecorder starts a report.
func NewRecorder(dryRun bool, observe func(Run)) *Recorder {
	return &Recorder{
		report:  Run{Result: ResultRunning, DryRun: dryRun, StartedAt: time.Now(), Steps: []Step{}},
		observe: observe, stepAt: map[string]int{}, failures: map[string]error{}, progress: time.Now(),
	}
}

// KeepOn has the report saved from now on, unless it is a dry run's. The caller holds the lock.
func (r *Recorder) KeepOn(node host.Host, log logrus.FieldLogger) {
	r.persist(r.update(func() {
		if !r.report.DryRun {
			r.save = func(report Run) { Save(node, log, report) }
		}
	}))
}

// Update changes the report's own fields.
func (r *Recorder) Update(change func(*Run)) {
	r.update(func() { change(&r.report) })
	r.persistSoon()
}

// Warn adds warnings that belong to no step.
func (r *Recorder) Warn(warnings ...string) {
	r.update(func() { r.report.Warnings = append(r.report.Warnings, redactAll(warnings)...) })
}

// List adds steps that have yet to start.
func (r *Recorder) List(names ...string) {
	r.update(func() {
		for _, name := range names {
			r.stepAt[name] = len(r.report.Steps)
			r.report.Steps = append(r.report.Steps, Step{Name: name, Status: StatusPending, Changes: []Change{}})
		}
	})
}

// Begin records that a step has started.
func (r *Recorder) Begin(name string) {
	r.Update(func(*Run) { r.step(name).Status, r.progress = StatusRunning, time.Now() })
}

// Flush returns once the report on the disk is up to date.
func (r *Recorder) Flush() {
	r.mu.Lock()
	version := r.updates
	r.mu.Unlock()
	r.persist(version)
}

// Waiting gives a running step the latest reason why it cannot go on.
func (r *Recorder) Waiting(name string, cause error) {
	reason := "waiting: " + secret.Redact(cause.Error())
	r.mu.Lock()
	news := r.step(name).Reason != reason
	r.mu.Unlock()
	if news {
		r.Update(func(*Run) {
			if step := r.step(name); step.Status == StatusRunning {
				step.Reason = reason
			}
		})
	}
}

// End records how a step ended.
func (r *Recorder) End(step Step, err error) {
	if err != nil {
		step.Status, step.Reason, step.Remedy = StatusFailed, err.Error(), secret.Redact(fault.RemedyOf(err))
	}
	step.Reason, step.Warnings = secret.Redact(step.Reason), redactAll(step.Warnings)
	step.Changes = append([]Change{}, step.Changes...)
	for i := range step.Changes {
		change := &step.Changes[i]
		change.Target, change.Detail = secret.Redact(change.Target), secret.Redact(change.Detail)
	}
	r.Update(func(report *Run) {
		*r.step(step.Name), r.failures[step.Name], r.progress = step, err, time.Now()
		report.Changed = report.Changed || len(step.Changes) > 0
	})
}

// Finish ends the report with err, or else with the first step that failed.
func (r *Recorder) Finish(err error) Run {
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
	return r.Current()
}

// Current returns a copy of the report as it stands.
func (r *Recorder) Current() Run {
	r.mu.Lock()
	defer r.mu.Unlock()
	report := r.report
	report.Steps = slices.Clone(report.Steps)
	return report
}

// Failure is one step's.
type Failure struct {
	Step string
	Err  error
}

// Failures returns those so far, in the graph's order.
func (r *Recorder) Failures() (failures []Failure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, step := range r.report.Steps {
		if err := r.failures[step.Name]; err != nil {
			failures = append(failures, Failure{step.Name, err})
		}
	}
	return failures
}

// Idle is how long ago a step last started or ended.
func (r *Recorder) Idle() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Since(r.progress)
}

func (r *Recorder) step(name string) *Step { return &r.report.Steps[r.stepAt[name]] }

// update does nothing to a finished report, which abandoned work might still try to add to.
func (r *Recorder) update(change func()) (version int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.report.Result != ResultRunning {
		return r.updates
	}
	change()
	r.report.DurationMs = time.Since(r.report.StartedAt).Milliseconds()
	r.updates++
	if r.observe != nil {
		r.observe(r.report)
	}
	return r.updates
}

func (r *Recorder) persistSoon() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.due || r.save == nil {
		return
	}
	r.due = true
	time.AfterFunc(writeDelay, func() {
		r.mu.Lock()
		r.due = false
		r.mu.Unlock()
		r.Flush()
	})
}

// persist makes sure that the disk has at least that version.
func (r *Recorder) persist(version int) {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.mu.Lock()
	latest, save := r.updates, r.save
	r.mu.Unlock()
	if save != nil && r.written < version {
		r.written = latest
		save(r.Current())
	}
}

func redactAll(texts []string) (redacted []string) {
	for _, text := range texts {
		redacted = append(redacted, secret.Redact(text))
	}
	return redacted
}
