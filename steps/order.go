package steps

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"azure-node-agent/agent"
	"azure-node-agent/agent/config"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

// needsOf gives each step the needs that it states, and those steps that ask to come before it.
func needsOf(all []step.Step) map[string][]string {
	needs, stated := map[string][]string{}, map[[2]string]bool{}
	add := func(name, need string) {
		if _, known := needs[name]; known && !stated[[2]string{name, need}] {
			needs[name], stated[[2]string{name, need}] = append(needs[name], need), true
		}
	}
	for _, s := range all {
		if _, repeated := needs[s.Name]; !repeated {
			needs[s.Name] = nil
		}
		for _, need := range s.Needs {
			add(s.Name, need)
		}
	}
	for _, s := range all {
		for _, name := range s.Before {
			add(name, s.Name)
		}
	}
	for _, name := range looseEnds(all, needs) {
		add(step.SuccessMarker, name)
	}
	return needs
}

// orderOf looks at the steps only when it is first asked, so that they can be given it as they are declared.
func orderOf(all *[]step.Step) func(later, earlier string) bool {
	needs := sync.OnceValue(func() map[string][]string { return needsOf(*all) })
	return func(later, earlier string) bool { return pathTo(later, earlier, needs(), map[string]bool{}) != nil }
}

// looseEnds are what the marker must wait for to follow every step, bar the hooks that are placed
// after it. Naming only the steps that no other waits for keeps the graph readable.
func looseEnds(all []step.Step, needs map[string][]string) (names []string) {
	later := map[string]bool{step.SuccessMarker: true}
	var isLater func(name string) bool
	isLater = func(name string) bool {
		if _, seen := later[name]; !seen {
			later[name] = false // A cycle ends here.
			later[name] = slices.ContainsFunc(needs[name], isLater)
		}
		return later[name]
	}
	awaited := sets.New[string]()
	for _, s := range all {
		if !isLater(s.Name) {
			awaited.Insert(needs[s.Name]...)
		}
	}
	for _, s := range all {
		if !later[s.Name] && !awaited.Has(s.Name) {
			names = append(names, s.Name)
		}
	}
	return names
}

func validateHooks(found *step.Findings, declared []step.Step) {
	needs, firstNamed := needsOf(declared), map[string]int{}
	var plain []resource.Step
	for name := range needs {
		plain = append(plain, resource.Step{Name: name, Needs: needs[name]})
	}
	// Only a graph that cannot be ordered is searched from every hook.
	_, disorder := agent.Order(plain)
	for index, hook := range found.Config.Hooks {
		own, at := step.HookPrefix+hook.Name, config.Field{"hooks"}.Index(index)
		if first, taken := firstNamed[own]; taken {
			found.Errorf(at.Child("name"), "is also the name of hooks[%d]", first)
			continue
		}
		firstNamed[own] = index
		checkStepNames(found, at.Child("after"), hook.After, needs)
		checkStepNames(found, at.Child("before"), hook.Before, needs)
		if disorder == nil {
			continue
		}
		if cycle := pathTo(own, own, needs, map[string]bool{}); cycle != nil {
			found.Errorf(at, "cannot be placed there: %s needs %s", own, strings.Join(cycle, " needs "))
		}
	}
}

func checkStepNames(found *step.Findings, at config.Field, names []string, needs map[string][]string) {
	for i, name := range names {
		if _, known := needs[name]; known {
			continue
		}
		all, advice := slices.Collect(maps.Keys(needs)), "`agent steps` lists them"
		if near := cmp.Or(config.Suggest(name, all), config.Suggest(step.HookPrefix+name, all)); near != "" {
			advice = "did you mean " + near + "?"
		}
		found.Errorf(at.Index(i), "there is no step named %q; %s", name, advice)
	}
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
