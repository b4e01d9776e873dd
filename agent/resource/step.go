package resource

import (
	"context"
	"fmt"
)

// Step is one node of the graph. It only plans: it has no way to write, and so no dry-run branch.
type Step struct {
	Name    string
	Summary string
	// Needs must succeed, or skip, before this step plans.
	Needs []string
	// After are steps to wait for however they end.
	After []string
	Plan  func(ctx context.Context) (Plan, error)
	// Effects are checked once the step has ended. Only a step with NeedsEffects waits for those of its needs.
	Effects      []Effect
	NeedsEffects bool
}

// Plan is what a step wants. The engine compares all of it with the host, removes the files that
// the step once wrote and no longer lists, and then makes the changes in order.
type Plan struct {
	// Reason says what the step decided, or why it does not apply.
	Reason    string
	Skipped   bool
	Warnings  []string
	Resources []Resource
	// Hold, if set, keeps the steps that need this one from running, and says until when.
	// It is no failure.
	Hold string
	// Forget lists files whose earlier versions hold a credential that the node has given up.
	// Neither the original nor an edit of such a file is kept.
	Forget []string
	// NewMachine says that the disk came from another VM. Nothing that was recorded there is
	// restored here, and its actions count as not run.
	NewMachine bool
}

// Want is the plan that asks for these resources.
func Want(resources ...Resource) Plan { return Plan{Resources: resources} }

// Skip is the plan of a step that does not apply to this node.
func Skip(format string, args ...any) Plan {
	return Plan{Skipped: true, Reason: fmt.Sprintf(format, args...)}
}

// Add asks for more resources.
func (p *Plan) Add(resources ...Resource) { p.Resources = append(p.Resources, resources...) }

// Warn adds a warning to the step's report.
func (p *Plan) Warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}
