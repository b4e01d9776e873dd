package steps

import (
	"maps"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/steps/step"
)

// needsOf gives each step the needs that it states, and those steps that ask to come before it.
func needsOf(all []step.Step) map[string][]string {
	needs := map[string][]string{}
	for _, s := range all {
		needs[s.Name] = slices.Clone(s.Needs)
		for _, other := range all {
			if slices.Contains(other.Before, s.Name) && !slices.Contains(needs[s.Name], other.Name) {
				needs[s.Name] = append(needs[s.Name], other.Name)
			}
		}
	}
	return needs
}

// markLast makes the marker wait for every step, bar the hooks that are placed after it.
func markLast(all []step.Step) []step.Step {
	later := map[string]bool{step.SuccessMarker: true}
	for count := 0; count < len(later); {
		count = len(later)
		for _, s := range all {
			if later[s.Name] || slices.ContainsFunc(s.Needs, func(need string) bool { return later[need] }) {
				for _, name := range append([]string{s.Name}, s.Before...) {
					later[name] = true
				}
			}
		}
	}
	// Naming only the steps that no other waits for keeps the graph readable.
	awaited := map[string]bool{}
	for _, s := range all {
		for _, need := range s.Needs {
			awaited[need] = awaited[need] || !later[s.Name] || s.Name == step.SuccessMarker
		}
	}
	for i, s := range all {
		leadsThere := slices.ContainsFunc(s.Before, func(name string) bool { return !later[name] })
		if !later[s.Name] && !awaited[s.Name] && !leadsThere {
			all[i].Before = append(slices.Clone(s.Before), step.SuccessMarker)
		}
	}
	return all
}

func validateHook(found *step.Findings, index int, needs map[string][]string) {
	cfg := found.Config
	hook, at := cfg.Hooks[index], config.Field{"hooks"}.Index(index)
	first := slices.IndexFunc(cfg.Hooks, func(other config.Hook) bool { return other.Name == hook.Name })
	if first < index {
		found.Errorf(at.Child("name"), "is also the name of hooks[%d]", first)
		return
	}
	checkNames := func(field string, names []string) {
		for i, name := range names {
			if _, known := needs[name]; !known {
				found.Errorf(at.Child(field).Index(i), "there is no step named %q; %s", name, suggestStep(name, needs))
			}
		}
	}
	checkNames("after", hook.After)
	checkNames("before", hook.Before)
	own := step.HookPrefix + hook.Name
	if cycle := pathTo(own, own, needs, map[string]bool{}); cycle != nil {
		found.Errorf(at, "cannot be placed there: %s needs %s", own, strings.Join(cycle, " needs "))
	}
}

func suggestStep(name string, needs map[string][]string) string {
	names := slices.Collect(maps.Keys(needs))
	for _, typed := range []string{name, step.HookPrefix + name} {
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
