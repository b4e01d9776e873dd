package steps

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/secret"
	"azure-node-agent/steps/internal/kubelet"
)

// journalLag is how long a dead process's last lines may take to reach the journal.
const journalLag = 1500 * time.Millisecond

// kubeletExited explains the end of the kubelet that started at the given time.
func (in *inputs) kubeletExited(ctx context.Context, started time.Time, status host.ServiceStatus) error {
	if started.IsZero() {
		return fault.New(fault.KubeletStart, "kubelet has not started: its service is %s", status.Detail).Fix("%s", in.Host.Advice(kubeletService).Status)
	}
	var line string
	_, _ = backoff.Retry(ctx, func() (fatal bool, _ error) {
		// Without a log there is still the service's state to report.
		log, _ := in.Host.Services.Log(ctx, kubeletService, started)
		if line, fatal = kubelet.FatalLine(log); !fatal {
			return false, errors.New("no fatal line yet")
		}
		return true, nil
	}, backoff.WithMaxElapsedTime(journalLag), backoff.WithBackOff(&backoff.ExponentialBackOff{
		InitialInterval: 25 * time.Millisecond, Multiplier: 2, MaxInterval: journalLag / 4,
	}))
	if line == "" {
		return fault.New(fault.KubeletStart, "kubelet exited and logged no error; its service is %s", status.Detail).Fix("%s", in.Host.Advice(kubeletService).ReadLog)
	}
	exited := fault.New(fault.KubeletStart, "kubelet exited: %s", secret.Redact(line))
	if field := kubelet.Blame(in.Config, line); field != nil {
		return exited.Fix("fix %s", in.placeOf(field))
	}
	return exited.Fix("%s", in.Host.Advice(kubeletService).ReadLog)
}

// kubeletComplaint returns kubelet's last error on one of the topics, as the end of a sentence.
func (in *inputs) kubeletComplaint(ctx context.Context, started time.Time, topics ...string) string {
	log, _ := in.Host.Services.Log(ctx, kubeletService, started)
	if line := kubelet.LastError(log, topics...); line != "" {
		return "; kubelet says: " + secret.Redact(line)
	}
	return ""
}
