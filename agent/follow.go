package agent

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"reflect"
	"slices"
	"time"

	"azure-node-agent/agent/fault"
)

// Origin is where a run's config came from. The daemon follows the latest run's, and so never
// undoes it.
type Origin struct {
	// Configs are the --config sources, as absolute paths. None means the default ones.
	Configs  []string `json:"configs,omitempty"`
	IMDSFile string   `json:"imdsFile,omitempty"`
	// OneOff names what cannot be read again, such as a flag. The daemon then only watches for drift.
	OneOff string `json:"oneOff,omitempty"`
	// ByDaemon is set if the daemon chose the sources itself.
	ByDaemon bool `json:"byDaemon,omitempty"`
	// Environment holds a digest of each variable that an `agent run` read through {env}.
	Environment map[string]string `json:"environment,omitempty"`
	// Inputs are the files and folders that were read.
	Inputs []string `json:"inputs,omitempty"`

	RepairDrift bool          `json:"repairDrift,omitempty"`
	Resync      time.Duration `json:"resyncNanoseconds,omitempty"`
	MetricsFile string        `json:"metricsFile,omitempty"`
}

// Equal reports whether the two are the same in every field.
func (o Origin) Equal(other Origin) bool { return reflect.DeepEqual(o, other) }

// NoteVariable records that the config reads the environment variable.
func (o *Origin) NoteVariable(name string) {
	if o.Environment == nil {
		o.Environment = map[string]string{}
	}
	o.Environment[name] = digest([]byte(os.Getenv(name)))
}

// Unrepeatable names what keeps this process from reading the same config, if anything does.
func (o Origin) Unrepeatable() string {
	for _, name := range slices.Sorted(maps.Keys(o.Environment)) {
		if o.Environment[name] != digest([]byte(os.Getenv(name))) {
			return cmp.Or(o.OneOff, "its own $"+name)
		}
	}
	return o.OneOff
}

// MetricsPath is where the daemon's metrics go. The default is where Debian's node-exporter looks.
func (o Origin) MetricsPath() string {
	return cmp.Or(o.MetricsFile, "/var/lib/prometheus/node-exporter/azure-node-agent.prom")
}

// Standing is what earlier runs left for the daemon.
type Standing struct {
	Origin Origin
	// Managed are the files and folders to watch for drift.
	Managed []string
	// Records are the files that change when a run changes either of those.
	Records []string
}

// ReadStanding reads the state without waiting for a run under way.
func ReadStanding(ctx context.Context, options Options) (standing Standing, err error) {
	standing.Records = []string{statePath(options.Host.Layout), historyPath(options.Host.Layout), reportPath(options.Host.Layout)}
	options.DryRun = true
	report := open(ctx, options, func(r *run) error {
		standing.Origin = r.state.Origin
		for _, step := range r.history.Current {
			for _, dir := range step.Directories {
				standing.Managed = append(standing.Managed, dir.Path)
			}
			for _, file := range step.Files {
				standing.Managed = append(standing.Managed, file.Path)
			}
		}
		return nil
	})
	return standing, report.err()
}

// Drift returns how the node differs from what the latest runs asked for, and unless this is a
// dry run repairs it. It reads no config, and leaves the last run's report as it is.
func Drift(ctx context.Context, options Options) (changes []Change, err error) {
	report := open(ctx, options, func(r *run) (err error) {
		changes, err = r.undoDrift(ctx)
		return err
	})
	return changes, report.err()
}

func (r *run) undoDrift(ctx context.Context) ([]Change, error) {
	if r.history.Current == nil {
		return nil, nil
	}
	current := r.history.Current.files()
	listed := func(path string) bool { return current[path] != nil }
	return r.replay(ctx, slices.DeleteFunc(slices.Collect(maps.Keys(r.state.Files)), listed))
}

// Followed is the outcome of Follow.
type Followed struct {
	// Report is of the run if there was one, and otherwise of the dry run.
	Report  Report
	Applied bool
}

var errSuperseded = errors.New("another run has configured the node since")

// Follow runs the graph only if a dry run passes and the config asks for something new, or if
// always is set. It never applies an input that was rolled back, and it stands down if another
// run has replaced the origin that the caller saw.
func Follow(ctx context.Context, options Options, seen Origin, always bool) (outcome Followed) {
	rehearsal, fingerprint := options, ""
	// A failure stays on show until a run succeeds, even if that run has nothing to change.
	last, _ := LastReport(options.Host.View())
	isNew := last.Result == ResultFailed
	rehearsal.DryRun = true
	outcome.Report = open(ctx, rehearsal, func(r *run) error {
		before, origin, rejected, wasGood := r.history.Current.digest(), r.state.Origin, r.state.Rejected, r.history.isGood()
		// Plans read the disk, so drift must not pass for a new input.
		if _, err := r.undoDrift(ctx); err != nil {
			r.Log.Debugf("cannot set drift aside: %v", err)
		}
		r.pinCurrentFiles()
		graph, err := r.execute(ctx)
		if fingerprint = r.history.Current.fingerprint(r.Host.Paths); err == nil && rejected == fingerprint {
			return fault.New(fault.Unclassified, "this config was rolled back, and is not tried again").Fix("change it, or apply it with `agent run`")
		}
		acts := slices.ContainsFunc(r.recorder.current().Changes(), func(c Change) bool { return c.Kind == KindAction || c.Kind == KindFile })
		isNew = isNew || acts || !wasGood || rejected != "" || before != r.history.Current.digest() || !origin.Equal(graph.Origin)
		return err
	})
	if outcome.Report.Result != ResultSucceeded || !isNew && !always {
		return outcome
	}

	report := open(ctx, options, func(r *run) error {
		// The rehearsal held no lock, so a run or a rollback may have come since.
		if !r.state.Origin.Equal(seen) || r.state.Rejected == fingerprint {
			return errSuperseded
		}
		outcome.Applied = true
		r.recorder.keepOnDisk()
		_, err := r.execute(ctx)
		if r.rolledBack() {
			// The failure blocked the later steps, so only the rehearsal saw the whole input.
			r.state.Rejected = fingerprint
			err = errors.Join(err, r.state.save())
		}
		return err
	})
	if report.Error != errSuperseded.Error() {
		outcome.Report = report
	}
	return outcome
}

// rolledBack reports whether the run tried a rollback, whatever came of it.
func (r *run) rolledBack() bool {
	return slices.ContainsFunc(r.recorder.current().Steps, func(step StepReport) bool { return step.Name == stepRollback })
}

// pinCurrentFiles puts every managed file in a dry run's overlay, out of reach of drift that
// comes while the steps plan.
func (r *run) pinCurrentFiles() {
	for _, step := range r.history.Current {
		for _, file := range step.Files {
			if attributes, ownerKnown := r.attributes(cmp.Or(file.Mode, 0o644), file.Owner); ownerKnown && !file.Keep {
				_ = r.Host.Files.WriteFile(file.Path, file.resource().Content, attributes)
			}
		}
	}
}

// err is for callers that have no use for a report.
func (r Report) err() error {
	if r.Result != ResultFailed {
		return nil
	}
	return fault.New(r.ExitCode, "%s", r.Error).Fix("%s", r.Remedy)
}
