// Package kubeletwait waits for kubelet, and says why it did not get there.
package kubeletwait

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/retry"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/step"
)

const (
	DefaultTimeout = 5 * time.Minute
	// Each question to systemd takes CPU from the kubelet that is starting.
	statusEvery = 200 * time.Millisecond
	healthEvery = 25 * time.Millisecond
	// Kubelet is healthy, and registers, before it starts its container manager, which may then end it.
	settleTime = time.Second
)

// Wait waits for kubelet to reach a goal, and fails as soon as kubelet dies.
type Wait struct {
	facts.Given
	Node       string
	Goal       config.WaitFor
	HealthzURL string
	// Planned is before this run started kubelet, if it did.
	Planned time.Time
	// Refusal, which a config with discovery needs, says why the cluster refuses kubelet's token, if it does.
	Refusal func(context.Context) error
}

// progress is what one wait has seen so far.
type progress struct {
	// process is the zero value until kubelet has been seen running.
	process host.ServiceStatus
	// unproven is set for a kubelet that was still starting when the wait began.
	unproven  bool
	unhealthy error
	node      nodeSighting
	// arrived is when kubelet first seemed to be at the goal.
	arrived time.Time
}

func (w Wait) NeedsNode() bool {
	return w.Goal == config.WaitRegistered || w.Goal == config.WaitReady
}

func (w Wait) Run(parent context.Context) error {
	ctx, cancel := context.WithTimeout(parent, w.Config.Kubelet.WaitTimeout.Or(DefaultTimeout))
	defer cancel()
	if w.Goal == config.WaitStarted {
		w.HealthzURL = ""
	}
	var seen progress
	if err := w.checkProcess(parent, &seen); err != nil {
		return err
	}
	sightings, ended := make(chan nodeSighting), make(chan error, 1)
	go func() { ended <- w.followNode(ctx, sightings) }()
	seen.unhealthy = CheckHealth(ctx, w.HealthzURL)
	seen.unproven = seen.unhealthy != nil || !seen.process.Running || seen.process.Since.After(w.Planned)

	statusTicker := time.NewTicker(statusEvery)
	defer statusTicker.Stop()
	settling := fmt.Errorf("kubelet is %s, and must stay up for a moment", w.Goal)
	for reported := ""; ; {
		cause := w.obstacle(seen, "", func(...string) string { return "" })
		if cause != nil {
			seen.arrived = time.Time{}
		} else if seen.settled() {
			return nil
		}
		if cause = cmp.Or(cause, settling); cause.Error() != reported {
			reported = cause.Error()
			retry.Report(ctx, cause)
		}
		var healthDue <-chan time.Time
		if seen.unhealthy != nil {
			healthDue = time.After(max(healthEvery, time.Since(w.Planned)/50))
		}
		select {
		case seen.node = <-sightings:
			reported = "" // followNode may have reported a failure, which has now passed.
		case <-healthDue:
		case <-statusTicker.C:
			if err := w.checkProcess(parent, &seen); err != nil {
				return err
			}
		case err := <-ended:
			return w.explain(parent, seen, err)
		}
		if seen.unhealthy != nil {
			if err := CheckHealth(ctx, w.HealthzURL); ctx.Err() == nil {
				seen.unhealthy = err
			}
		}
	}
}

// settled reports whether a kubelet that is at the goal can be trusted to stay there.
func (seen *progress) settled() bool {
	started, ready := seen.process.Since, seen.node.IsReady()
	if ready && seen.node.reportedSince(started) {
		return true
	}
	if !seen.unproven {
		// One that systemd has only just started may be between two crashes.
		return time.Since(started).Abs() >= settleTime ||
			ready && !seen.node.Ready.LastHeartbeatTime.Time.Before(started.Truncate(time.Second))
	}
	if seen.arrived.IsZero() {
		seen.arrived = time.Now()
	}
	return time.Since(seen.arrived) >= settleTime
}

// checkProcess fails if kubelet has ended, even if it has been started again since.
func (w Wait) checkProcess(ctx context.Context, seen *progress) error {
	status, err := w.Host.Services.Status(ctx, step.KubeletService)
	switch {
	case ctx.Err() != nil:
		return nil //nolint:nilerr // The wait ends too, and says how far kubelet got.
	case err != nil:
		return fault.Default(fault.KubeletStart, err)
	case seen.process.Running && (!status.Running || status.PID != seen.process.PID):
		return Exited(ctx, w.Given, seen.process.Since, status)
	case status.Running:
		seen.process = status
	case !status.Starting:
		return Exited(ctx, w.Given, status.Since, status)
	}
	return nil
}

// CheckHealth asks kubelet's health endpoint once, if it has one.
func CheckHealth(ctx context.Context, healthzURL string) error {
	if healthzURL == "" {
		return nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, healthzURL, nil)
	if err != nil {
		return err
	}
	direct := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 2 * time.Second}
	response, err := direct.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 512))
	return fmt.Errorf("%s answers %s: %s", healthzURL, response.Status, strings.Join(strings.Fields(string(body)), " "))
}

// obstacle returns the first thing that keeps kubelet from the goal. A wait that has failed adds how
// long it was, and what kubelet has logged on a topic.
func (w Wait) obstacle(seen progress, after string, logged func(topics ...string) string) error {
	readLog := w.Host.Advice(step.KubeletService).ReadLog
	switch {
	case !seen.process.Running:
		return fault.New(fault.KubeletStart, "kubelet's service is still starting%s", after).Fix("%s", readLog)
	case seen.unhealthy != nil:
		return fault.New(fault.KubeletStart, "kubelet is not healthy%s: %w%s", after, seen.unhealthy, logged("")).
			Fix("%s", readLog)
	case w.NeedsNode() && !seen.node.Exists:
		return fault.New(fault.NodeNotReady, "node %s is not registered%s%s",
			w.Node, after, logged("register node", "node object")).
			Fix("check that the node's credentials are for this name, and that the cluster admits its labels and taints; %s",
				readLog)
	case w.Goal == config.WaitReady && !seen.node.IsReady():
		return fault.New(fault.NodeNotReady, "node %s is not Ready%s: %s", w.Node, after, seen.node.WhyNotReady()).
			Fix("if the pod network is installed only after nodes join, set kubelet.waitFor to registered; otherwise %s",
				readLog)
	}
	return nil
}

// explain says why the wait has failed. apiErr is why the Node could not be followed, if it could not.
func (w Wait) explain(ctx context.Context, seen progress, apiErr error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	// The run's own deadline may have passed, and the log is still worth reading.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	after := " after " + time.Since(w.Planned).Round(time.Second).String()
	logged := func(topics ...string) string { return Complaint(ctx, w.Host, seen.process.Since, topics...) }
	switch _, noCredentials := errors.AsType[noCredentialsError](apiErr); {
	case apiErr == nil || !seen.process.Running:
		tooSoon := fault.New(fault.NodeNotReady, "kubelet had only just become %s%s", w.Goal, after)
		return cmp.Or[error](w.obstacle(seen, after, logged), tooSoon.Fix("raise kubelet.waitTimeout"))
	case !noCredentials:
		return fault.Default(fault.NodeNotReady, apiErr)
	case w.Config.Discovery == nil:
		return fault.New(fault.NodeNotReady, "%w", apiErr).
			Fix("name kubelet's kubeconfig with --kubeconfig in kubelet.flags, or set kubelet.waitFor to healthy")
	}
	if refusal := w.Refusal(ctx); refusal != nil {
		return refusal
	}
	return fault.New(fault.NodeNotReady, "kubelet's TLS bootstrap has not finished%s%s",
		after, logged("certificate", "csr")).
		Fix("see whether `kubectl get csr` shows its request approved and issued; " +
			"`agent manifests` prints the rules that approve it")
}
