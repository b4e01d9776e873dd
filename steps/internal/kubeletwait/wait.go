// Package kubeletwait waits for kubelet, and says why it did not get there.
package kubeletwait

import (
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
	var seen progress
	if err := w.checkProcess(parent, &seen); err != nil {
		return err
	}
	sightings, nodeFailure := make(chan nodeSighting), make(chan error, 1)
	if w.NeedsNode() {
		go func() { nodeFailure <- w.followNode(ctx, sightings) }()
	}
	seen.unhealthy = w.checkHealth(ctx)
	seen.unproven = seen.unhealthy != nil || !seen.process.Running || seen.process.Since.After(w.Planned)

	statusTicker := time.NewTicker(statusEvery)
	defer statusTicker.Stop()
	for !w.reached(&seen) {
		var healthDue <-chan time.Time
		if seen.unhealthy != nil {
			healthDue = time.After(max(healthEvery, time.Since(w.Planned)/50))
		}
		select {
		case seen.node = <-sightings:
		case <-healthDue:
		case <-statusTicker.C:
			if err := w.checkProcess(parent, &seen); err != nil {
				return err
			}
		case err := <-nodeFailure:
			return w.explain(parent, seen, err)
		case <-ctx.Done():
			if w.NeedsNode() {
				return w.explain(parent, seen, <-nodeFailure)
			}
			return w.explain(parent, seen, nil)
		}
		if seen.unhealthy != nil {
			if err := w.checkHealth(ctx); ctx.Err() == nil {
				seen.unhealthy = err
			}
		}
	}
	return nil
}

func (w Wait) reached(seen *progress) bool {
	if !seen.process.Running || seen.unhealthy != nil ||
		w.NeedsNode() && !seen.node.Exists || w.Goal == config.WaitReady && !seen.node.IsReady() {
		seen.arrived = time.Time{}
		return false
	}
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

func (w Wait) checkHealth(ctx context.Context) error {
	if w.HealthzURL == "" || w.Goal == config.WaitStarted {
		return nil
	}
	return CheckHealth(ctx, w.HealthzURL)
}

// CheckHealth asks kubelet's health endpoint once.
func CheckHealth(ctx context.Context, healthzURL string) error {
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

// explain names the first thing that kept kubelet from the goal. apiErr is why the Node could
// not be followed, if it could not.
func (w Wait) explain(ctx context.Context, seen progress, apiErr error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	// The run's own deadline may have passed, and the log is still worth reading.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	readLog := w.Host.Advice(step.KubeletService).ReadLog
	waited := time.Since(w.Planned).Round(time.Second)
	logged := func(topics ...string) string { return Complaint(ctx, w.Host, seen.process.Since, topics...) }
	_, noCredentials := errors.AsType[noCredentialsError](apiErr)
	switch {
	case !seen.process.Running:
		return fault.New(fault.KubeletStart, "kubelet's service is still starting after %s", waited).Fix("%s", readLog)
	case noCredentials && w.Config.Discovery != nil:
		if refusal := w.Refusal(ctx); refusal != nil {
			return refusal
		}
		return fault.New(fault.NodeNotReady, "kubelet's TLS bootstrap has not finished after %s%s",
			waited, logged("certificate", "csr")).
			Fix("see whether `kubectl get csr` shows its request approved and issued; " +
				"`agent manifests` prints the rules that approve it")
	case noCredentials:
		return fault.New(fault.NodeNotReady, "%w", apiErr).
			Fix("name kubelet's kubeconfig with --kubeconfig in kubelet.flags, or set kubelet.waitFor to healthy")
	case apiErr != nil:
		return fault.Default(fault.NodeNotReady, apiErr)
	case seen.unhealthy != nil:
		return fault.New(fault.KubeletStart, "kubelet is not healthy after %s: %w%s", waited, seen.unhealthy, logged("")).
			Fix("%s", readLog)
	case w.NeedsNode() && !seen.node.Exists:
		return fault.New(fault.NodeNotReady, "node %s is not registered after %s%s",
			w.Node, waited, logged("register node", "node object")).
			Fix("check that the node's credentials are for this name, and that the cluster admits its labels and taints; %s",
				readLog)
	case w.Goal == config.WaitReady && !seen.node.IsReady():
		return fault.New(fault.NodeNotReady, "node %s is not Ready after %s: %s", w.Node, waited, seen.node.WhyNotReady()).
			Fix("if the pod network is installed only after nodes join, set kubelet.waitFor to registered; otherwise %s",
				readLog)
	}
	return fault.New(fault.NodeNotReady, "kubelet had only just become %s after %s", w.Goal, waited).
		Fix("raise kubelet.waitTimeout")
}
