package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
)

func (r *run) compareService(ctx context.Context, service resource.Service, step *report.Step) ([]operation, error) {
	var operations []operation
	manager := r.Host.System.Services
	code := cmp.Or(service.Code, fault.ServiceStart)
	now, err := manager.Status(ctx, service.Name)
	if err != nil && !r.DryRun {
		return nil, fault.New(code, "cannot look at %s: %w", service.Name, err)
	} else if err != nil {
		step.Warnings = append(step.Warnings, "assuming that "+service.Name+" is stopped: "+err.Error())
	}
	r.mu.Lock()
	if running, told := r.wouldRun[service.Name]; told {
		now.Running, now.Starting, now.Retrying = running, false, false
	}
	if r.DryRun && service.State != resource.Refreshed {
		r.wouldRun[service.Name] = service.State == resource.Running
	}
	changedFiles := slices.Clone(r.record.PendingRestarts[service.Name])
	r.restarting[step.Name] = r.restarting[step.Name] || now.Running && len(changedFiles) > 0
	lacksFile := slices.Contains(r.lackingFiles, service.Name)
	r.mu.Unlock()
	if service.Binary != "" && now.Running && replacedUnder(r.Host.Files, now.PID, service.Binary) {
		changedFiles = slices.Compact(slices.Sorted(slices.Values(append(changedFiles, service.Binary))))
	}
	// A service that runs is not restarted onto a file that could not be put right.
	mustRestart, active := len(changedFiles) > 0 && (!lacksFile || !now.Running), now.Running || now.Starting

	add := func(action, detail string, do func(context.Context, string) error) {
		change := &report.Change{Kind: report.KindService, Target: service.Name, Action: action, Detail: detail}
		operations = append(operations, r.live(change, func(ctx context.Context) error {
			began := time.Now()
			if err := do(ctx, service.Name); err != nil {
				said := r.lastLogLines(ctx, service.Name, began)
				return fault.New(code, "cannot %s %s: %w%s", action, service.Name, err, said).
					Fix("%s", cmp.Or(fault.RemedyOf(err), r.Host.Advice(service.Name).WhyItFailed))
			}
			return nil
		}))
	}
	stops := service.State == resource.Stopped || service.State == resource.Disabled
	switch {
	case stops && (active || now.Retrying):
		add("stop", "", manager.Stop)
	case !stops && active && mustRestart:
		add("restart", "for "+strings.Join(changedFiles, ", "), manager.Restart)
	case service.State == resource.Running && active && now.Altered:
		add("restart", "its entry in the service manager was changed", manager.Restart)
	case service.State == resource.Running && mustRestart:
		// Should it have started meanwhile, it may have read the old files.
		add("start", "", manager.Restart)
	case service.State == resource.Running && now.Starting:
		operations = append(operations, r.live(nil, func(ctx context.Context) error {
			return fault.Default(code, manager.Start(ctx, service.Name))
		}))
	case service.State == resource.Running && !now.Running:
		add("start", "", manager.Start)
	}
	if mustRestart {
		operations = r.thenMarkRead(operations, service.Name, changedFiles)
	}
	switch {
	case now.Static:
	case service.State == resource.Running && !now.Enabled:
		add("enable", "", manager.Enable)
	case service.State == resource.Disabled && (now.Enabled || now.Registered):
		add("disable", "", manager.Disable)
	}
	if service.State != resource.Refreshed && len(operations) > 0 {
		r.noteService(service.Name, now)
	}
	return operations, nil
}

// thenMarkRead has the last operation, if it succeeds, record that the service has read the files.
func (r *run) thenMarkRead(operations []operation, service string, files []string) []operation {
	if len(operations) == 0 {
		operations = []operation{{apply: func(context.Context) error { return nil }}}
	}
	last := &operations[len(operations)-1]
	apply := last.apply
	last.apply = func(ctx context.Context) error {
		if err := apply(ctx); err != nil {
			return err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.record.Settle(service, files)
		return r.record.SaveIndex()
	}
	return operations
}

// noteService records how a change found the service, for an undo.
func (r *run) noteService(name string, now host.ServiceStatus) {
	r.mu.Lock()
	defer r.mu.Unlock()
	undo := &r.record.Undo
	if _, noted := undo.Services[name]; noted || r.replays() || r.record.InEffect() == nil {
		return
	}
	if undo.Services == nil {
		undo.Services = map[string]resource.ServiceState{}
	}
	switch {
	case now.Running:
		undo.Services[name] = resource.Running
	case now.Enabled:
		undo.Services[name] = resource.Stopped
	default:
		undo.Services[name] = resource.Disabled
	}
}

// refresherOf, with a step's name, stands for its refresher among the pending restarts.
const refresherOf = "step "

// compareRefreshers runs those of the steps whose files have changed.
func (r *run) compareRefreshers(steps ...string) (operations []operation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, step := range steps {
		action, has := r.Refreshers[step]
		if files := r.record.PendingRestarts[refresherOf+step]; has && len(files) > 0 && r.Host.System != nil {
			op := r.live(&report.Change{Kind: report.KindAction, Target: action.Name, Action: "run"}, action.Run)
			operations = append(operations, r.thenMarkRead([]operation{op}, refresherOf+step, slices.Clone(files))...)
		}
	}
	return operations
}

// lastLogLines is the end of an error message. Nobody can log in to read the journal.
func (r *run) lastLogLines(ctx context.Context, service string, since time.Time) string {
	lines, _ := r.Host.System.Services.Log(ctx, service, since)
	// The manager's own lines only repeat that the service failed.
	lines = slices.DeleteFunc(lines, func(line string) bool {
		starts := []string{service + ".service: ", "Starting ", "Failed to start ", "Stopp"}
		return slices.ContainsFunc(starts, func(start string) bool {
			return strings.HasPrefix(line, start) && !strings.Contains(line, "Failed at step")
		})
	})
	if len(lines) == 0 {
		return ""
	}
	return ": " + strings.Join(lines[max(0, len(lines)-2):], "; ")
}
