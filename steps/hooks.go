package steps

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
)

const hookPrefix = "hook-"

func hookSteps(cfg *config.NodeConfig) []step {
	if cfg == nil {
		return nil
	}
	steps := make([]step, len(cfg.Hooks))
	for i, hook := range cfg.Hooks {
		at := config.Field{"hooks"}.Index(i)
		needs, before := placeHook(hook)
		steps[i] = step{
			name:     hookPrefix + hook.Name,
			summary:  "Run the config's hook " + hook.Name,
			needs:    needs,
			before:   before,
			plan:     func(_ context.Context, in *inputs) (resource.Plan, error) { return planHook(in, hook, at), nil },
			validate: func(in *inputs) config.Findings { return validateHook(in.Config, i) },
		}
	}
	return steps
}

func placeHook(hook config.Hook) (needs, before []string) {
	needs, before = slices.Clone(hook.After), slices.Clone(hook.Before)
	// The hook follows as much of this chain as it does not ask to precede.
	chain := []string{stepMetadata, stepPreflight, stepFiles}
	for _, name := range chain {
		if slices.Contains(before, name) {
			break
		}
		if !slices.Contains(needs, name) {
			needs = append(needs, name)
		}
	}
	if len(hook.After) == 0 && len(hook.Before) == 0 {
		before = []string{stepKubelet}
	}
	// A hook that upgrades packages may be the one that asks for a reboot.
	early := []string{stepKernel, stepContainerd, stepDocker, stepKubeletConfig, stepKubelet}
	if len(hook.After) == 0 && slices.ContainsFunc(before, func(name string) bool { return slices.Contains(early, name) }) {
		before = append(before, stepReboot)
	}
	return needs, before
}

func planHook(in *inputs, hook config.Hook, at config.Field) resource.Plan {
	// A secret counts by its name only: a finished hook fetches nothing, and a rotation reruns nothing.
	definition := fmt.Sprintf("%q %q %q", hook.Command, hook.Env, slices.Sorted(maps.Keys(hook.SecretEnv)))
	plan := resource.Want(resource.Action{
		Name: hook.Name,
		Once: definition,
		Run:  func(ctx context.Context) error { return runHook(ctx, in, hook, at) },
	})
	plan.Reason = fmt.Sprintf("once: %q", hook.Command)
	return plan
}

func runHook(ctx context.Context, in *inputs, hook config.Hook, at config.Field) error {
	var env []string
	for name, value := range hook.Env {
		env = append(env, name+"="+value)
	}
	for name, value := range hook.SecretEnv {
		text, err := in.secret(ctx, value, at.Child("secretEnv", name)...)
		if err != nil {
			return err
		}
		env = append(env, name+"="+text.Reveal())
	}
	output, err := command.Run(ctx, hook.Timeout.Or(5*time.Minute), hook.Command, env...)
	if output = strings.TrimSpace(output); output != "" {
		in.Log.WithField("step", hookPrefix+hook.Name).Debug(output)
	}
	if err == nil {
		return nil
	}
	advice := "fix %s in %s; the next run tries it again"
	if errors.Is(err, command.ErrTimeout) {
		advice = "fix %s in %s, or give it a longer timeout"
	}
	return fault.New(fault.Hook, "%s %w", hook.Command[0], err).Fix(advice, at, in.Config.Where(at))
}

func validateHook(cfg *config.NodeConfig, index int) config.Findings {
	hook, at := cfg.Hooks[index], config.Field{"hooks"}.Index(index)
	if first := slices.IndexFunc(cfg.Hooks, func(other config.Hook) bool { return other.Name == hook.Name }); first < index {
		return config.Findings{cfg.Errorf(at.Child("name"), "is also the name of hooks[%d]", first)}
	}
	needs := map[string][]string{}
	for _, s := range Graph(Options{Config: cfg}) {
		needs[s.Name] = s.Needs
	}
	var found config.Findings
	checkNames := func(field string, names []string) {
		for i, name := range names {
			if _, known := needs[name]; !known {
				found = append(found, cfg.Errorf(at.Child(field).Index(i), "there is no step named %q; %s", name, suggestStep(name, needs)))
			}
		}
	}
	checkNames("after", hook.After)
	checkNames("before", hook.Before)
	own := hookPrefix + hook.Name
	if cycle := pathTo(own, own, needs, map[string]bool{}); cycle != nil {
		found = append(found, cfg.Errorf(at, "cannot be placed there: %s needs %s", own, strings.Join(cycle, " needs ")))
	}
	return found
}

func suggestStep(name string, needs map[string][]string) string {
	names := slices.Collect(maps.Keys(needs))
	for _, typed := range []string{name, hookPrefix + name} {
		if near := config.Suggest(typed, names); near != "" {
			return "did you mean " + near + "?"
		}
	}
	return "`agent steps` lists them"
}

// pathTo returns the steps through which from needs target, or nil if it does not.
func pathTo(from, target string, needs map[string][]string, seen map[string]bool) []string {
	for _, need := range needs[from] {
		if need == target {
			return []string{need}
		}
		if !seen[need] {
			seen[need] = true
			if rest := pathTo(need, target, needs, seen); rest != nil {
				return append([]string{need}, rest...)
			}
		}
	}
	return nil
}
