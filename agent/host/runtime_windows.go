package host

import (
	"context"
	"errors"
	"strings"
	"time"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"

	"azure-node-agent/agent/host/internal/scm"
)

// listensWithin is how old a runtime's process may be and not have its pipe yet.
const listensWithin = 30 * time.Second

// awaitRuntime starts a container runtime and waits for its pipe. Its service, above all under NSSM,
// counts as running before it listens, and kubelet exits if it finds no pipe. Whatever goes wrong
// here is left for the start of kubelet to report.
func awaitRuntime(ctx context.Context, service string) {
	paths := windowsPaths()
	endpoints := map[string]string{"containerd": paths.ContainerdEndpoint, "docker": paths.DockerEndpoint}
	endpoint, isRuntime := endpoints[service]
	if !isRuntime {
		return
	}
	status, err := scm.Start(ctx, service)
	if err != nil || status.State != svc.Running {
		return
	}
	ctx, cancel := context.WithDeadline(ctx, scm.StartTime(status.ProcessId).Add(listensWithin))
	defer cancel()
	pipe := windows.StringToUTF16Ptr(Local().fromSlash(strings.TrimPrefix(endpoint, "npipe://")))
	_ = scm.Poll(ctx, listensWithin, func() (bool, error) {
		// Anonymous, so that whoever holds the pipe cannot act as this process.
		handle, err := windows.CreateFile(pipe, windows.GENERIC_READ, 0, nil, windows.OPEN_EXISTING,
			windows.SECURITY_SQOS_PRESENT|windows.SECURITY_ANONYMOUS, 0)
		if err == nil {
			_ = windows.CloseHandle(handle)
		}
		return !errors.Is(err, windows.ERROR_FILE_NOT_FOUND), nil
	})
}
