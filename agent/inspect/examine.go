package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
	"azure-node-agent/steps"
	"azure-node-agent/steps/doctor"
	"azure-node-agent/steps/step"
)

// loadTimeout bounds the wait for a config in user data: IMDS may be what is wrong.
const loadTimeout = 4 * time.Second

// effectsTimeout is longer, since one check starts a pod.
const effectsTimeout = 10 * time.Second

// Examined is a node, with as much of its config as can be loaded.
type Examined struct {
	doctor.Target
	Engine agent.Options
	// Managed are the files in the agent's care.
	Managed []string
}

// Examine loads the sources that the user named, or else the latest run's.
func Examine(ctx context.Context, engine agent.Options, named func() (load.Request, error)) Examined {
	record, err := store.Read(engine.Host)
	if err != nil {
		engine.Log.Warnf("cannot tell what the latest run read: %v", err)
	}
	node := Examined{Engine: engine, Managed: record.Managed()}
	request, err := named()
	if err == nil && request.IsDefault() {
		latest := record.Source.Request
		latest.IMDSFile = cmp.Or(request.IMDSFile, latest.IMDSFile)
		request, node.Lost = latest, record.Source.Lost
		if node.Lost != "" {
			// A source of that run may have been standard input.
			request.Configs = nil
		}
	}
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	options, findings, loadErr := steps.Loader{Log: engine.Log}.Config(ctx, engine.Host.View(), request)
	node.Options, node.ConfigError = options, cmp.Or(err, loadErr, findings.Err())
	for _, certificate := range report.Certificates(engine.Host.View()) {
		node.Certificates = append(node.Certificates, certificate.Path)
	}
	return node
}

// Checkup is the outcome of doctor's checks. Its exit code is that of the first failure.
type Checkup struct {
	Result   report.Result      `json:"result"`
	ExitCode fault.Code         `json:"exitCode"`
	Checks   []doctor.Diagnosis `json:"checks"`
}

// Checkup quotes kubelet's log, so doctor.LearnSecrets must come before it is shown.
func (e Examined) Checkup(ctx context.Context) Checkup {
	effects := make(chan []doctor.Diagnosis)
	go func() { effects <- e.effects(ctx) }()
	found := e.withLastRun(doctor.Diagnose(ctx, e.Target))
	// Doctor makes some of the steps' checks itself, since it needs them on a node that has no revision too.
	more := slices.DeleteFunc(<-effects, func(effect doctor.Diagnosis) bool {
		return slices.ContainsFunc(found, func(own doctor.Diagnosis) bool { return own.Name == effect.Name })
	})
	checkup := Checkup{Result: report.ResultSucceeded, Checks: append(found, more...)}
	for i, check := range checkup.Checks {
		checkup.Checks[i].Message = Scrub(check.Message)
		if check.Status == doctor.VerdictFailed && checkup.ExitCode == fault.OK {
			checkup.Result, checkup.ExitCode = report.ResultFailed, check.ExitCode
		}
	}
	return checkup
}

// effects are the steps' own checks, the costly ones too.
func (e Examined) effects(ctx context.Context) (found []doctor.Diagnosis) {
	ctx, cancel := context.WithTimeout(ctx, effectsTimeout)
	defer cancel()
	for _, check := range agent.Verify(ctx, e.Engine, true) {
		diagnosis := doctor.Diagnosis{Name: check.Name, Message: check.Reason, Remedy: check.Remedy, ExitCode: check.ExitCode}
		switch {
		case check.Result == report.InEffect:
			diagnosis.Status, diagnosis.Message = doctor.VerdictOK, "in effect"
		case check.Result == report.Unchecked:
			diagnosis.Status = doctor.VerdictSkipped
		case check.ExitCode == fault.OK:
			diagnosis.Status = doctor.VerdictWarning
		default:
			diagnosis.Status = doctor.VerdictFailed
		}
		found = append(found, diagnosis)
	}
	return found
}

// withLastRun adds the cause that a failed run found. If that kept kubelet from starting, kubelet is not to blame.
func (e Examined) withLastRun(found []doctor.Diagnosis) []doctor.Diagnosis {
	last, err := report.Last(e.Engine.Host.View())
	if err != nil || last.Result != report.ResultFailed || len(last.Findings) > 0 {
		return found
	}
	cause := doctor.Diagnosis{
		Name: "last-run", Status: doctor.VerdictWarning, Message: "it " + last.Outcome(),
		Remedy: cmp.Or(last.Remedy, "remove the cause, and run `agent run`"),
	}
	kubelet := slices.IndexFunc(found, func(check doctor.Diagnosis) bool { return check.Name == step.Kubelet })
	blocked := slices.ContainsFunc(last.Steps, func(s report.Step) bool {
		return s.Name == step.Kubelet && s.Status == report.StatusBlocked
	})
	if blocked && !last.RolledBack && found[kubelet].Status != doctor.VerdictOK {
		cause.Status, cause.ExitCode = doctor.VerdictFailed, last.ExitCode
		found[kubelet] = doctor.Diagnosis{
			Name: step.Kubelet, Status: doctor.VerdictSkipped, Message: "the last run did not come as far as kubelet",
		}
		return slices.Insert(found, 1, cause)
	}
	return slices.Insert(found, kubelet, cause)
}

// Plan is a dry run of the config. With an error, the config must not be shown either: a secret under a
// misspelt key would not be masked.
func (e Examined) Plan(ctx context.Context) (report.Run, error) {
	if e.Lost != "" {
		return report.Run{}, fmt.Errorf(
			"the latest run used %s, which cannot be read again; give the same config to this command", e.Lost)
	} else if e.ConfigError != nil {
		return report.Run{}, e.ConfigError
	}
	engine := e.Engine
	engine.DryRun = true
	engine.Load = func(ctx context.Context, node host.View, _ store.Source) (agent.Graph, error) {
		return e.Engine.Load(ctx, node, store.Source{Request: e.Request})
	}
	return agent.Run(ctx, engine), nil
}
