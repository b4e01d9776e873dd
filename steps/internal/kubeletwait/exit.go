package kubeletwait

import (
	"context"
	"errors"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/retry"
	"azure-node-agent/agent/secret"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/kubeletconfig"
	"azure-node-agent/steps/step"
)

// journalLag is how long a dead process's last lines may take to reach the journal.
const journalLag = 1500 * time.Millisecond

// Exited explains the end of the kubelet that started at the given time.
func Exited(ctx context.Context, given facts.Given, started time.Time, status host.ServiceStatus) error {
	advice := given.Host.Advice(step.KubeletService)
	if started.IsZero() {
		return fault.New(fault.KubeletStart, "kubelet has not started: its service is %s", status.Detail).
			Fix("%s", advice.Status)
	}
	schedule := retry.Schedule{First: 25 * time.Millisecond, Growth: 2, Longest: journalLag / 4, Timeout: journalLag}
	line, _ := retry.Value(ctx, schedule, func(context.Context) (string, error) {
		// Without a log there is still the service's state to report. A slow journal may outlast the lag.
		log, _ := given.Host.Services.Log(ctx, step.KubeletService, started)
		line, fatal := kubeletconfig.FatalLine(log)
		if !fatal {
			return line, errors.New("kubelet has exited, and its log does not say why yet")
		}
		return line, nil
	})
	if line == "" {
		return fault.New(fault.KubeletStart, "kubelet exited and logged no error; its service is %s", status.Detail).
			Fix("%s", advice.ReadLog)
	}
	exited := fault.New(fault.KubeletStart, "kubelet exited: %s", secret.Redact(line))
	if field := kubeletconfig.Blame(given.Config, line); field != nil {
		return exited.Fix("fix %s", given.PlaceOf(field))
	}
	return exited.Fix("%s", advice.ReadLog)
}

// Complaint returns kubelet's last error on one of the topics, as the end of a sentence.
func Complaint(ctx context.Context, node host.View, started time.Time, topics ...string) string {
	log, _ := node.Services.Log(ctx, step.KubeletService, started)
	if line := kubeletconfig.LastError(log, topics...); line != "" {
		return "; kubelet says: " + secret.Redact(line)
	}
	return ""
}
