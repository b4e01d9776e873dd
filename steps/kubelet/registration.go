package kubelet

import (
	"context"
	"errors"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/retry"
	"azure-node-agent/steps/internal/kubeletwait"
	"azure-node-agent/steps/internal/ownnode"
	"azure-node-agent/steps/step"
)

// registerPause is longer than kubelet ever pauses between two attempts to register.
const registerPause = 10 * time.Second

var errMayRegister = errors.New("kubelet has only just started, and has not registered yet")

func (s *Steps) Registration() step.Step {
	return step.Step{
		Name:    "registration",
		Summary: "Have kubelet register again if its Node was deleted",
		Needs:   []string{step.Preflight},
		// It asks about the kubelet that runs now, so that one's files must still be in place.
		Before: []string{step.Certificates, step.KubeletConfig},
		Plan:   s.planRegistration,
	}
}

// planRegistration stops kubelet for the kubelet step to start: it registers once in its life.
func (s *Steps) planRegistration(ctx context.Context) (resource.Plan, error) {
	if s.Offline {
		return resource.Skip("--offline does not ask the cluster"), nil
	}
	var verdict error
	_ = retry.Do(ctx, retry.Schedule{First: 50 * time.Millisecond, Longest: time.Second}, func(ctx context.Context) error {
		if verdict = s.checkRegistered(ctx); errors.Is(verdict, errMayRegister) {
			return errMayRegister
		}
		return nil
	})
	switch _, deleted := errors.AsType[deletedError](verdict); {
	case !deleted:
		return resource.Skip("no Node is known to have been deleted"), nil
	case s.IsUnattended(ctx):
		return resource.Plan{}, verdict
	}
	plan := resource.Want(resource.Service{Name: step.KubeletService, State: resource.Stopped})
	plan.Reason = verdict.Error()
	return plan, nil
}

type deletedError struct{ name string }

func (e deletedError) Error() string      { return "node " + e.name + " was deleted from the cluster" }
func (deletedError) ExitCode() fault.Code { return fault.NodeNotReady }
func (deletedError) Remedy() string       { return "`agent run` registers it again; the daemon does not" }

func (s *Steps) checkRegistered(ctx context.Context) error {
	node, err := ownnode.Get(ctx, s.Host)
	if err != nil || node.Exists {
		return inconclusive(err)
	}
	kubelet, err := s.Host.Services.Status(ctx, step.KubeletService)
	switch {
	case err != nil || !kubelet.Running:
		return resource.Unchecked("kubelet is not running")
	case time.Since(kubelet.Since).Abs() < registerPause:
		return resource.Unchecked("%w", errMayRegister)
	}
	if said := kubeletwait.Complaint(ctx, s.Host, time.Now().Add(-registerPause), "register node"); said != "" {
		return fault.New(fault.NodeNotReady, "node %s is not registered%s", node.Name, said).
			Fix("check that the cluster admits its labels and taints")
	}
	return deletedError{node.Name}
}

// inconclusive is what a check returns if it could not ask about the Node. It returns nil for nil.
func inconclusive(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ownnode.ErrNone):
		return resource.ErrNotApplicable
	}
	return resource.Unchecked("%w", err)
}
