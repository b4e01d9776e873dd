package report

import (
	"errors"
	"slices"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/secret"
)

// Check says whether a step's work is in effect.
type Check struct {
	Step   string      `json:"step"`
	Name   string      `json:"name"`
	Result CheckResult `json:"result"`
	Reason string      `json:"reason,omitempty"`
	Remedy string      `json:"remedy,omitempty"`
	// ExitCode is what a run fails with. It is 0 for what no config can put right.
	ExitCode fault.Code `json:"exitCode,omitempty"`
}

// CheckResult is how a check ended.
type CheckResult string

// The results of a check.
const (
	InEffect    CheckResult = "in-effect"
	NotInEffect CheckResult = "not-in-effect"
	Unchecked   CheckResult = "unchecked"
)

// CheckOf reports an effect's answer.
func CheckOf(step string, effect resource.Effect, answer error) Check {
	check := Check{Step: step, Name: effect.Name, Result: InEffect}
	if answer == nil {
		return check
	}
	check.Result, check.Reason = NotInEffect, secret.Redact(answer.Error())
	check.Remedy = secret.Redact(fault.RemedyOf(answer))
	if errors.Is(answer, resource.ErrUnchecked) {
		check.Result = Unchecked
	} else if !effect.Advisory {
		check.ExitCode = fault.CodeOf(fault.Default(fault.NotInEffect, answer))
	}
	return check
}

// Status is how a step stands now.
func (r *Recorder) Status(step string) Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.step(step).Status
}

// Checked adds the checks of a step that has ended, in the graph's order. With an error, the step has failed after all.
func (r *Recorder) Checked(name string, checks []Check, err error) {
	var step Step
	r.Update(func(run *Run) {
		at := len(run.Checks)
		for at > 0 && r.stepAt[run.Checks[at-1].Step] > r.stepAt[name] {
			at--
		}
		run.Checks, step = slices.Concat(run.Checks[:at], checks, run.Checks[at:]), *r.step(name)
	})
	if err != nil && step.Name != "" {
		r.End(step, err)
	}
}
