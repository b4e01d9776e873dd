package system

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/command"
	"azure-node-agent/steps/step"
)

// Hooks returns a step for each of the config's hooks.
func (s *Steps) Hooks() (steps []step.Step) {
	if s.Config == nil {
		return nil
	}
	for i, hook := range s.Config.Hooks {
		needs, before := placeHook(hook)
		steps = append(steps, step.Step{
			Name:    step.HookPrefix + hook.Name,
			Summary: "Run the config's hook " + hook.Name,
			Needs:   needs,
			Before:  before,
			Plan:    s.planHook(hook, config.Field{"hooks"}.Index(i)),
		})
	}
	return steps
}

func placeHook(hook config.Hook) (needs, before []string) {
	needs, before = slices.Clone(hook.After), slices.Clone(hook.Before)
	// The hook follows as much of this chain as it does not ask to precede.
	chain := []string{step.Metadata, step.Preflight, step.Files}
	for _, name := range chain {
		if slices.Contains(before, name) {
			break
		}
		needs = append(needs, name)
	}
	if len(hook.After) == 0 && len(hook.Before) == 0 {
		before = []string{step.Kubelet}
	}
	// A hook that upgrades packages may be the one that asks for a reboot.
	early := []string{step.Kernel, step.Containerd, step.Docker, step.KubeletConfig, step.Kubelet}
	isEarly := func(name string) bool { return slices.Contains(early, name) }
	if len(hook.After) == 0 && slices.ContainsFunc(before, isEarly) {
		before = append(before, step.Reboot)
	}
	return needs, before
}

func (s *Steps) planHook(hook config.Hook, at config.Field) step.Planner {
	// A secret counts by its name only: a finished hook fetches nothing, and a rotation reruns nothing.
	definition := fmt.Sprintf("%q %q %q", hook.Command, hook.Env, slices.Sorted(maps.Keys(hook.SecretEnv)))
	plan := resource.Want(resource.Action{
		Name: hook.Name,
		Once: definition,
		Run:  func(ctx context.Context) error { return s.runHook(ctx, hook, at) },
	})
	plan.Reason = fmt.Sprintf("once: %q", hook.Command)
	return func(context.Context) (resource.Plan, error) { return plan, nil }
}

func (s *Steps) runHook(ctx context.Context, hook config.Hook, at config.Field) error {
	var env []string
	for name, value := range hook.Env {
		env = append(env, name+"="+value)
	}
	for name, value := range hook.SecretEnv {
		text, err := s.Secret(ctx, value, at.Child("secretEnv", name)...)
		if err != nil {
			return err
		}
		env = append(env, name+"="+text.Reveal())
	}
	output, err := command.Run(ctx, hook.Timeout.Or(5*time.Minute), hook.Command, env...)
	if output = strings.TrimSpace(output); output != "" {
		s.Log.WithField("step", step.HookPrefix+hook.Name).Debug(output)
	}
	if err == nil {
		return nil
	}
	advice := "fix %s in %s; the next run tries it again"
	if errors.Is(err, command.ErrTimeout) {
		advice = "fix %s in %s, or give it a longer timeout"
	}
	return fault.New(fault.Hook, "%s %w", hook.Command[0], err).Fix(advice, at, s.Config.Where(at))
}
