package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host/internal/scm"
)

// WindowsServices is the Service Control Manager as Services. Before each start it loads the
// service's definition, if ServiceFiles has left one.
type WindowsServices struct {
	mu sync.Mutex
	// interrupted maps a service to those that had to stop with it, until it has started again.
	interrupted map[string][]string
}

func windowsDisk() Disk { return Disk{Layout: LayoutOf(Windows)} }

func (p Program) definition() scm.Definition {
	command := slices.Concat(p.Runner, []string{p.Binary}, p.Args)
	definition := scm.Definition{CommandLine: scm.CommandLine(command[0], command[1:]), Needs: p.Needs}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		definition.Environment = append(definition.Environment, name+"="+p.Env[name])
	}
	return definition
}

// Status implements ServiceReader. Windows does not tell whether a restart is due, so Retrying is never set.
func (*WindowsServices) Status(_ context.Context, name string) (ServiceStatus, error) {
	now, err := scm.Query(name)
	var installed scm.Definition
	if err == nil {
		installed, err = scm.Installed(name)
	}
	if errors.Is(err, scm.ErrMissing) {
		return ServiceStatus{Detail: "not installed"}, nil
	} else if err != nil {
		return ServiceStatus{}, err
	}
	status := ServiceStatus{
		Exists: true, Running: now.State == svc.Running, Detail: scm.Describe(now),
		// NSSM shows as paused between two tries.
		Starting: now.State != svc.Running && now.State != svc.Stopped && now.State != svc.StopPending,
		Enabled:  installed.StartType <= mgr.StartAutomatic, Registered: installed.Managed(),
	}
	if now.State != svc.Stopped {
		status.PID, status.Since = int(now.ProcessId), scm.StartTime(now.ProcessId)
	}
	if program, err := windowsProgram(windowsDisk(), name); err == nil {
		status.Altered = !installed.Managed() || !installed.RunsLike(program.definition())
		if now.State == svc.Stopped {
			status.Since = lastStart(name)
		}
	}
	return status, nil
}

// Start implements Services.
func (s *WindowsServices) Start(ctx context.Context, name string) error {
	return explainService(name, s.start(ctx, name, false))
}

// Restart implements Services. Services that depend on this one restart with it.
func (s *WindowsServices) Restart(ctx context.Context, name string) error {
	return explainService(name, s.start(ctx, name, true))
}

func (s *WindowsServices) start(ctx context.Context, name string, afresh bool) error {
	// Loaded before the stop, so that no start by Windows itself can come with the old definition.
	program, err := windowsProgram(windowsDisk(), name)
	defined := err == nil
	if defined {
		err = scm.Define(name, program.definition())
	}
	if err != nil && (defined || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	if now, _ := scm.Query(name); afresh || now.State == svc.StopPending || now.State == svc.Paused {
		dependents, err := scm.Stop(ctx, name)
		s.interrupt(name, dependents)
		if err != nil {
			return err
		}
	}
	if defined {
		err = startProgram(ctx, program)
	} else {
		err = startForeign(ctx, name)
	}
	if now, _ := scm.Query(name); err != nil || now.State != svc.Running {
		return err
	}
	for _, dependent := range slices.Backward(s.resume(name)) {
		if _, failure := scm.Start(ctx, dependent); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s, which depends on it, did not start again: %w", dependent, failure))
		}
	}
	return err
}

// startForeign starts the image's service, which may be one that the agent has ceased to define.
func startForeign(ctx context.Context, name string) error {
	installed, _ := scm.Installed(name)
	if installed.Managed() {
		if err := release(name); err != nil {
			return err
		}
		installed, _ = scm.Installed(name)
	}
	if installed.StartType == mgr.StartDisabled {
		if err := scm.SetStartType(name, mgr.StartManual); err != nil {
			return err
		}
	}
	status, err := scm.Start(ctx, name)
	if err == nil && status.State == svc.Stopped {
		return fmt.Errorf("its service is %s", scm.Describe(status))
	}
	return err
}

func (s *WindowsServices) interrupt(name string, dependents []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.interrupted == nil {
		s.interrupted = map[string][]string{}
	}
	s.interrupted[name] = append(s.interrupted[name], dependents...)
}

func (s *WindowsServices) resume(name string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.interrupted, name)
	return s.interrupted[name]
}

// Stop implements Services.
func (s *WindowsServices) Stop(ctx context.Context, name string) error {
	dependents, err := scm.Stop(ctx, name)
	s.interrupt(name, dependents)
	return explainService(name, err)
}

// Enable implements Services.
func (*WindowsServices) Enable(_ context.Context, name string) error {
	return explainService(name, scm.SetStartType(name, mgr.StartAutomatic))
}

// Disable implements Services. A service that the agent created is deleted, and one that it took
// over is the image's again, start type included.
func (*WindowsServices) Disable(_ context.Context, name string) error {
	if installed, _ := scm.Installed(name); installed.Managed() {
		return explainService(name, release(name))
	}
	return explainService(name, scm.SetStartType(name, mgr.StartManual))
}

func release(name string) error {
	return errors.Join(scm.Release(name), windowsDisk().Remove(WindowsLog(name)))
}

func explainService(name string, err error) error {
	if err == nil || fault.RemedyOf(err) != "" {
		return err
	}
	remedy := Local().Advice(name).WhyItFailed
	switch errno, _ := errors.AsType[windows.Errno](err); errno {
	case windows.ERROR_SERVICE_DEPENDENCY_DELETED, windows.ERROR_SERVICE_DEPENDENCY_FAIL:
		installed, _ := scm.Installed(name)
		remedy = fmt.Sprintf("it needs the services %q: check that the image has them, and that `sc.exe start` starts them",
			installed.Needs)
	case windows.ERROR_SERVICE_MARKED_FOR_DELETE:
		remedy = "close the Services console, or whatever else keeps the deleted service open, and run again"
	case windows.ERROR_ACCESS_DENIED:
		remedy = "run this as an administrator"
	case scm.ErrMissing:
		remedy = "check that the image has that service"
	}
	return fault.New(fault.ServiceStart, "%w", err).Fix("%s", remedy)
}
