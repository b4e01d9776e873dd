package agent

import (
	"fmt"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

// Order returns the steps as listed, except that each comes after those it needs. A repeated or
// unknown name and a cycle are errors.
func Order(steps []resource.Step) ([]resource.Step, error) {
	byName := map[string]resource.Step{}
	for _, step := range steps {
		if _, repeated := byName[step.Name]; repeated {
			return nil, fault.New(fault.Usage, "two steps are named %s", step.Name)
		}
		byName[step.Name] = step
	}

	ordered := make([]resource.Step, 0, len(steps))
	placed := map[string]bool{}
	var place func(step resource.Step, waiting []string) error
	place = func(step resource.Step, waiting []string) error {
		if start := slices.Index(waiting, step.Name); start >= 0 {
			cycle := strings.Join(waiting[start:], " needs ")
			return fault.New(fault.Usage, "the steps form a cycle: %s needs %s", cycle, step.Name)
		}
		if placed[step.Name] {
			return nil
		}
		for _, name := range slices.Concat(step.Needs, step.After) {
			need, known := byName[name]
			if !known {
				return fault.New(fault.Usage, "step %s needs %s, which does not exist", step.Name, name)
			}
			if err := place(need, append(waiting, step.Name)); err != nil {
				return err
			}
		}
		placed[step.Name] = true
		ordered = append(ordered, step)
		return nil
	}
	for _, step := range steps {
		if err := place(step, nil); err != nil {
			return nil, err
		}
	}
	return ordered, nil
}

// selectSteps returns the steps that are left out, each with the reason.
func selectSteps(steps []resource.Step, selection store.Selection) (map[string]string, error) {
	only, skip := selection.Only, selection.Skip
	leftOut := map[string]string{}
	var names []string
	for _, step := range steps {
		names = append(names, step.Name)
		if slices.Contains(skip, step.Name) {
			leftOut[step.Name] = "left out by --skip"
		} else if len(only) > 0 && !slices.Contains(only, step.Name) {
			leftOut[step.Name] = "left out by --only"
		}
	}
	for _, name := range slices.Concat(only, skip) {
		if slices.Contains(names, name) {
			continue
		}
		advice := "`agent steps` lists them"
		if near := config.Suggest(name, names); near != "" {
			advice = fmt.Sprintf("did you mean %s? %s", near, advice)
		}
		return nil, fault.New(fault.Usage, "there is no step named %q", name).Fix("%s", advice)
	}
	return leftOut, nil
}

// execution is a graph that is ready to run.
type execution struct {
	steps []resource.Step
	// leftOut says why for each step that is.
	leftOut map[string]string
}

func (r *run) prepare(graph Graph) (e execution, err error) {
	if e.steps, err = Order(graph.Steps(r.view())); err == nil {
		e.leftOut, err = selectSteps(e.steps, graph.Revision.Selection)
	}
	return e, err
}
