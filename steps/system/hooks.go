package system

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/command"
	"azure-node-agent/steps/step"
)

const hookTimeout = 5 * time.Minute

// Hooks returns a step for each of the config's hooks. They ask for the order only when they plan.
func (s *Steps) Hooks(follows Order) (steps []step.Step) {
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
			Plan:    s.planHook(hook, config.Field{"hooks"}.Index(i), follows),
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

func (s *Steps) planHook(hook config.Hook, at config.Field, follows Order) step.Planner {
	// A secret counts by its name only: a finished hook fetches nothing, and a rotation reruns nothing.
	definition := fmt.Sprintf("%q %q %q", hook.Command, hook.Env, slices.Sorted(maps.Keys(hook.SecretEnv)))
	atBoot := hook.When == config.HookAtBoot
	return func(ctx context.Context) (plan resource.Plan, err error) {
		if plan.Reason = fmt.Sprintf("once: %q", hook.Command); atBoot {
			plan.Reason = fmt.Sprintf("once in every boot: %q", hook.Command)
		}
		if atBoot && !s.IsWindows() {
			err = s.addBootUnit(&plan, hook, follows)
		}
		// Nobody asks for a boot hook's later runs, so its first is held to their rule.
		unasked := atBoot || s.IsUnattended(ctx)
		run := func(ctx context.Context) error {
			if exposed := exposedProgram(hook); exposed != nil && unasked {
				return fault.New(fault.Hook, "%w, and so become root", exposed).
					Fix("give it and its folders to root, writable by nobody else")
			}
			return s.runHook(ctx, hook, at)
		}
		plan.Add(resource.Action{Name: hook.Name, Once: definition, EveryBoot: atBoot, Run: run})
		return plan, err
	}
}

// exposedProgram returns nil for a program that is missing, which fails with a message of its own.
func exposedProgram(hook config.Hook) *host.Exposed {
	program := hook.Command[0]
	if filepath.Base(program) == program {
		program, _ = exec.LookPath(program)
	} else if !filepath.IsAbs(program) {
		// Hooks run in the top folder.
		program = string(os.PathSeparator) + program
	}
	if program == "" {
		return nil
	}
	exposed, _ := errors.AsType[*host.Exposed](host.CheckWriters(program, false))
	return exposed
}

func (s *Steps) runHook(ctx context.Context, hook config.Hook, at config.Field) error {
	env := s.Request.WithoutSecretVariables(os.Environ(), s.Config)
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
	output, err := command.RunIn(ctx, env, hook.Timeout.Or(hookTimeout), hook.Command)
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
