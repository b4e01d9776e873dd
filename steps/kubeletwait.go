package steps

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
)

const (
	defaultKubeletWait = 5 * time.Minute
	// Each question to systemd takes CPU from the kubelet that is starting.
	kubeletStatusEvery = 200 * time.Millisecond
	kubeletHealthEvery = 25 * time.Millisecond
	// Kubelet is healthy, and registers, before it starts its container manager, which may then end it.
	kubeletSettles = time.Second
)

// kubeletWait waits for kubelet to reach a goal, and fails as soon as kubelet dies.
type kubeletWait struct {
	in         *inputs
	node       string
	goal       config.WaitFor
	healthzURL string
	// planned is before this run started kubelet, if it did.
	planned time.Time
}

// kubeletProgress is what one wait has seen so far.
type kubeletProgress struct {
	// process is the zero value until kubelet has been seen running.
	process host.ServiceStatus
	// unproven is set for a kubelet that was still starting when the wait began.
	unproven  bool
	unhealthy error
	node      nodeSighting
	// arrived is when kubelet first seemed to be at the goal.
	arrived time.Time
}

func (w kubeletWait) needsNode() bool {
	return w.goal == config.WaitRegistered || w.goal == config.WaitReady
}

func (w kubeletWait) timeout() time.Duration {
	return w.in.Config.Kubelet.WaitTimeout.Or(defaultKubeletWait)
}

func (w kubeletWait) run(parent context.Context) error {
	ctx, cancel := context.WithTimeout(parent, w.timeout())
	defer cancel()
	var seen kubeletProgress
	if err := w.checkProcess(parent, &seen); err != nil {
		return err
	}
	sightings, nodeFailure := make(chan nodeSighting), make(chan error, 1)
	if w.needsNode() {
		go func() { nodeFailure <- w.in.followNode(ctx, w.node, sightings) }()
	}
	seen.unhealthy = w.checkHealth(ctx)
	seen.unproven = seen.unhealthy != nil || !seen.process.Running || seen.process.Since.After(w.planned)

	statusTicker := time.NewTicker(kubeletStatusEvery)
	defer statusTicker.Stop()
	for !w.reached(&seen) {
		var healthDue <-chan time.Time
		if seen.unhealthy != nil {
			healthDue = time.After(max(kubeletHealthEvery, time.Since(w.planned)/50))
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
			if w.needsNode() {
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

func (w kubeletWait) reached(seen *kubeletProgress) bool {
	if !seen.process.Running || seen.unhealthy != nil ||
		w.needsNode() && !seen.node.exists || w.goal == config.WaitReady && !seen.node.isReady() {
		seen.arrived = time.Time{}
		return false
	}
	started, ready := seen.process.Since, seen.node.isReady()
	if ready && seen.node.reportedSince(started) {
		return true
	}
	if !seen.unproven {
		// One that systemd has only just started may be between two crashes.
		return time.Since(started).Abs() >= kubeletSettles || ready && !seen.node.ready.Heartbeat.Before(started.Truncate(time.Second))
	}
	if seen.arrived.IsZero() {
		seen.arrived = time.Now()
	}
	return time.Since(seen.arrived) >= kubeletSettles
}

// checkProcess fails if kubelet has ended, even if it has been started again since.
func (w kubeletWait) checkProcess(ctx context.Context, seen *kubeletProgress) error {
	status, err := w.in.Host.Services.Status(ctx, kubeletService)
	switch {
	case ctx.Err() != nil:
		return nil //nolint:nilerr // The wait ends too, and says how far kubelet got.
	case err != nil:
		return fault.Default(fault.KubeletStart, err)
	case seen.process.Running && (!status.Running || status.PID != seen.process.PID):
		return w.in.kubeletExited(ctx, seen.process.Since, status)
	case status.Running:
		seen.process = status
	case !status.Starting:
		return w.in.kubeletExited(ctx, status.Since, status)
	}
	return nil
}

func (w kubeletWait) checkHealth(ctx context.Context) error {
	if w.healthzURL == "" || w.goal == config.WaitStarted {
		return nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, w.healthzURL, nil)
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
	return fmt.Errorf("%s answers %s: %s", w.healthzURL, response.Status, strings.Join(strings.Fields(string(body)), " "))
}

// explain names the first thing that kept kubelet from the goal. apiErr is why the Node could
// not be followed, if it could not.
func (w kubeletWait) explain(ctx context.Context, seen kubeletProgress, apiErr error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	// The run's own deadline may have passed, and the log is still worth reading.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	readLog := w.in.Host.Advice(kubeletService).ReadLog
	waited := time.Since(w.planned).Round(time.Second)
	logged := func(topics ...string) string { return w.in.kubeletComplaint(ctx, seen.process.Since, topics...) }
	_, noCredentials := errors.AsType[noCredentialsError](apiErr)
	switch {
	case !seen.process.Running:
		return fault.New(fault.KubeletStart, "kubelet's service is still starting after %s", waited).Fix("%s", readLog)
	case noCredentials && w.in.Config.Discovery != nil:
		if refusal := w.in.bootstrapRefusal(ctx); refusal != nil {
			return refusal
		}
		return fault.New(fault.NodeNotReady, "kubelet's TLS bootstrap has not finished after %s%s", waited, logged("certificate", "csr")).
			Fix("see whether `kubectl get csr` shows its request approved and issued; `agent manifests` prints the rules that approve it")
	case noCredentials:
		return fault.New(fault.NodeNotReady, "%w", apiErr).Fix("name kubelet's kubeconfig with --kubeconfig in kubelet.flags, or set kubelet.waitFor to healthy")
	case apiErr != nil:
		return fault.Default(fault.NodeNotReady, apiErr)
	case seen.unhealthy != nil:
		return fault.New(fault.KubeletStart, "kubelet is not healthy after %s: %w%s", waited, seen.unhealthy, logged("")).Fix("%s", readLog)
	case w.needsNode() && !seen.node.exists:
		return fault.New(fault.NodeNotReady, "node %s is not registered after %s%s", w.node, waited, logged("register node", "node object")).
			Fix("check that the node's credentials are for this name, and that the cluster admits its labels and taints; %s", readLog)
	case w.goal == config.WaitReady && !seen.node.isReady():
		return fault.New(fault.NodeNotReady, "node %s is not Ready after %s: %s", w.node, waited, seen.node.whyNotReady()).
			Fix("if the pod network is installed only after nodes join, set kubelet.waitFor to registered; otherwise %s", readLog)
	}
	return fault.New(fault.NodeNotReady, "kubelet had only just become %s after %s", w.goal, waited).Fix("raise kubelet.waitTimeout")
}
