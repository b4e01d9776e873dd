package scm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"

	"azure-node-agent/agent/retry"
)

const (
	// stopGrace is how long a service of the agent's has to stop before its process is ended.
	stopGrace = 30 * time.Second
	// pendingFor bounds any other wait for a service to start or stop.
	pendingFor = 2 * time.Minute
)

// ErrMissing is the error for a service that does not exist.
const ErrMissing = windows.ERROR_SERVICE_DOES_NOT_EXIST

// connection is opened once and kept. Under Wine, handles from two first connections at once are invalid.
var connection struct {
	sync.Mutex
	manager windows.Handle
}

func connect() (_ windows.Handle, err error) {
	connection.Lock()
	defer connection.Unlock()
	if connection.manager == 0 {
		if connection.manager, err = windows.OpenSCManager(nil, nil, windows.SC_MANAGER_CONNECT); err != nil {
			return 0, fmt.Errorf("cannot reach the Service Control Manager: %w", err)
		}
	}
	return connection.manager, nil
}

// with asks for no more access than is needed, so that any user may look.
func with(name string, access uint32, use func(*mgr.Service) error) error {
	manager, err := connect()
	if err != nil {
		return err
	}
	handle, err := windows.OpenService(manager, wide(name), access)
	if err != nil {
		return err
	}
	service := &mgr.Service{Name: name, Handle: handle}
	defer service.Close()
	return use(service)
}

// Query returns a service's state.
func Query(name string) (status svc.Status, _ error) {
	err := with(name, windows.SERVICE_QUERY_STATUS, func(service *mgr.Service) (err error) {
		status, err = service.Query()
		return err
	})
	return status, err
}

var stateNames = map[svc.State]string{
	svc.Stopped: "stopped", svc.StartPending: "starting", svc.StopPending: "stopping", svc.Running: "running",
	svc.ContinuePending: "resuming", svc.PausePending: "pausing", svc.Paused: "paused",
}

// Describe puts a state into words, with the exit code of a service that failed.
func Describe(status svc.Status) string {
	switch code := windows.Errno(status.Win32ExitCode); {
	case status.State != svc.Stopped, code == 0, code == windows.ERROR_SERVICE_NEVER_STARTED:
		return stateNames[status.State]
	case code == windows.ERROR_SERVICE_SPECIFIC_ERROR:
		return fmt.Sprintf("stopped, failed with its own exit code %d", status.ServiceSpecificExitCode)
	default:
		return fmt.Sprintf("stopped, failed with exit code %d (%s)", code, code.Error())
	}
}

// StartTime returns when a process started, or zero if that cannot be learned.
func StartTime(pid uint32) time.Time {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, pid)
	if err != nil {
		return time.Time{}
	}
	defer func() { _ = windows.CloseHandle(process) }()
	var created, unused windows.Filetime
	if windows.GetProcessTimes(process, &created, &unused, &unused, &unused) != nil {
		return time.Time{}
	}
	return time.Unix(0, created.Nanoseconds())
}

// Poll calls check until it is done or fails.
func Poll(ctx context.Context, limit time.Duration, check func() (done bool, err error)) error {
	schedule := retry.Schedule{First: 5 * time.Millisecond, Longest: 250 * time.Millisecond, Timeout: limit}
	err := retry.Do(ctx, schedule, func(context.Context) error {
		if done, err := check(); done || err != nil {
			return retry.Stop(err)
		}
		return errPending
	})
	if errors.Is(err, errPending) {
		// A run that ends is no reason to take the service for stuck.
		return cmp.Or(context.Cause(ctx), fmt.Errorf("%w after %s", err, limit))
	}
	return err
}

var errPending = errors.New("it is still changing state")

// Start starts a service, and the services it needs, and waits until it is past starting.
// It returns the state that the service is then in.
func Start(ctx context.Context, name string) (status svc.Status, _ error) {
	// The call blocks for as long as the program takes to connect.
	started := make(chan error, 1)
	go func() {
		started <- with(name, windows.SERVICE_START, func(service *mgr.Service) error { return service.Start() })
	}()
	select {
	case <-ctx.Done():
		return status, context.Cause(ctx)
	case err := <-started:
		if err != nil && !errors.Is(err, windows.ERROR_SERVICE_ALREADY_RUNNING) {
			return status, err
		}
	}
	err := Poll(ctx, pendingFor, func() (_ bool, err error) {
		status, err = Query(name)
		return status.State != svc.StartPending, err
	})
	return status, err
}

// Stop stops a service. Windows insists that those which depend on it stop first, and it returns
// the ones that did, even with an error.
func Stop(ctx context.Context, name string) (dependents []string, _ error) {
	const access = windows.SERVICE_STOP | windows.SERVICE_QUERY_STATUS | windows.SERVICE_ENUMERATE_DEPENDENTS
	err := with(name, access, func(service *mgr.Service) error {
		err := stop(ctx, service)
		if !errors.Is(err, windows.ERROR_DEPENDENT_SERVICES_RUNNING) {
			return err
		}
		// The list is whole, and in the order in which to stop them.
		running, err := service.ListDependentServices(svc.Active)
		if err != nil {
			return err
		}
		for _, dependent := range running {
			dependents = append(dependents, dependent)
			if err := with(dependent, access, func(other *mgr.Service) error { return stop(ctx, other) }); err != nil {
				return fmt.Errorf("%s, which depends on it, does not stop: %w", dependent, err)
			}
		}
		return stop(ctx, service)
	})
	if errors.Is(err, ErrMissing) {
		err = nil
	}
	return dependents, err
}

func stop(ctx context.Context, service *mgr.Service) error {
	before, err := service.Query()
	if err != nil {
		return err
	}
	// Under Wine, a service that is told twice ends but counts as running for good.
	told := false
	stopped := func() (bool, error) {
		status, err := service.Query()
		if err != nil || told || status.State == svc.Stopped || status.State == svc.StopPending {
			return status.State == svc.Stopped, err
		}
		_, err = service.Control(svc.Stop)
		told = err == nil
		// It is still starting, or it ended while it was being told.
		for _, passing := range []error{windows.ERROR_SERVICE_CANNOT_ACCEPT_CTRL, windows.ERROR_INVALID_SERVICE_CONTROL,
			windows.ERROR_SERVICE_NOT_ACTIVE, windows.ERROR_SERVICE_REQUEST_TIMEOUT, windows.ERROR_BROKEN_PIPE} {
			if errors.Is(err, passing) {
				return false, nil
			}
		}
		return false, err
	}
	process, err := windows.OpenProcess(windows.SYNCHRONIZE|windows.PROCESS_TERMINATE, false, before.ProcessId)
	if err != nil {
		return Poll(ctx, pendingFor, stopped)
	}
	defer func() { _ = windows.CloseHandle(process) }()
	if installed, _ := Installed(service.Name); !installed.Managed() {
		// Its process may hold other services too.
		return Poll(ctx, pendingFor, stopped)
	}
	// Kubelet says that it has stopped while it still holds its ports.
	gone := func() (bool, error) {
		done, err := stopped()
		event, _ := windows.WaitForSingleObject(process, 0)
		return done && event == windows.WAIT_OBJECT_0, err
	}
	if err := Poll(ctx, stopGrace, gone); !errors.Is(err, errPending) {
		return err
	}
	_ = windows.TerminateProcess(process, 1) // It fails for one that has just ended.
	return Poll(ctx, stopGrace, gone)
}
