package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
)

func (r *run) compareService(ctx context.Context, service resource.Service, report *StepReport) (operations []operation, err error) {
	manager := r.Host.System.Services
	code := cmp.Or(service.Code, fault.ServiceStart)
	now, err := manager.Status(ctx, service.Name)
	if err != nil && !r.DryRun {
		return nil, fault.New(code, "cannot look at %s: %w", service.Name, err)
	} else if err != nil {
		report.Warnings = append(report.Warnings, "assuming that "+service.Name+" is stopped: "+err.Error())
	}
	r.mu.Lock()
	changedFiles := slices.Clone(r.state.OwedRestarts[service.Name])
	r.restarting[report.Name] = r.restarting[report.Name] || now.Running && len(changedFiles) > 0
	r.mu.Unlock()
	if service.Binary != "" && now.Running && replacedUnder(r.Host.Files, now.PID, service.Binary) {
		changedFiles = insertSorted(changedFiles, service.Binary)
	}
	owed, active := len(changedFiles) > 0, now.Running || now.Starting

	add := func(action, detail string, do func(context.Context, string) error) {
		change := &Change{Kind: KindService, Target: service.Name, Action: action, Detail: detail}
		operations = append(operations, r.live(change, func(ctx context.Context) error {
			began := time.Now()
			if err := do(ctx, service.Name); err != nil {
				return fault.New(code, "cannot %s %s: %w%s", action, service.Name, err, r.lastLogLines(ctx, service.Name, began)).
					Fix("%s", cmp.Or(fault.RemedyOf(err), r.Host.Advice(service.Name).WhyItFailed))
			}
			return nil
		}))
	}
	stops := service.State == resource.Stopped || service.State == resource.Disabled
	switch {
	case stops && (active || now.Retrying):
		add("stop", "", manager.Stop)
	case !stops && active && owed:
		add("restart", "for "+strings.Join(changedFiles, ", "), manager.Restart)
	case service.State == resource.Running && active && now.Altered:
		add("restart", "its entry in the service manager was changed", manager.Restart)
	case service.State == resource.Running && owed:
		// Should it have started meanwhile, it may have read the old files.
		add("start", "", manager.Restart)
	case service.State == resource.Running && now.Starting:
		operations = append(operations, r.live(nil, func(ctx context.Context) error {
			return fault.Default(code, manager.Start(ctx, service.Name))
		}))
	case service.State == resource.Running && !now.Running:
		add("start", "", manager.Start)
	}
	if owed {
		operations = append(operations, operation{apply: func(context.Context) error {
			return r.updateState(func() { r.state.settle(service.Name, changedFiles) })
		}})
	}
	switch {
	case now.Static:
	case service.State == resource.Running && !now.Enabled:
		add("enable", "", manager.Enable)
	case service.State == resource.Disabled && (now.Enabled || now.Registered):
		add("disable", "", manager.Disable)
	}
	return operations, nil
}

// lastLogLines is the end of an error message. Nobody can log in to read the journal.
func (r *run) lastLogLines(ctx context.Context, service string, since time.Time) string {
	lines, _ := r.Host.System.Services.Log(ctx, service, since)
	// The manager's own lines only repeat that the service failed.
	lines = slices.DeleteFunc(lines, func(line string) bool {
		return slices.ContainsFunc([]string{service + ".service: ", "Starting ", "Failed to start ", "Stopp"}, func(start string) bool {
			return strings.HasPrefix(line, start) && !strings.Contains(line, "Failed at step")
		})
	})
	if len(lines) == 0 {
		return ""
	}
	return ": " + strings.Join(lines[max(0, len(lines)-2):], "; ")
}
