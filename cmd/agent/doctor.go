package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
	"azure-node-agent/cmd/agent/internal/bundle"
	"azure-node-agent/steps"
	"azure-node-agent/steps/doctor"
)

// loadTimeout bounds the wait for a config in user data: IMDS may be what is wrong.
const loadTimeout = 4 * time.Second

// doctorReport is the JSON that doctor prints.
type doctorReport struct {
	Result   report.Result      `json:"result"`
	ExitCode fault.Code         `json:"exitCode"`
	Checks   []doctor.Diagnosis `json:"checks"`
}

func doctorCommand() *cobra.Command {
	var (
		target  targetFlags
		sources configFlags
	)
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Find out what keeps this node from working",
		Long: `Find out what keeps this node from working, and change nothing.

It checks IMDS, the way to the API server, the clock, certificates, proxy
exemptions, the runtime, swap, the disk and kubelet. Without --config it reads
the sources of the latest run. The exit code is that of the first failure.`,
		Example: `  agent doctor
  agent doctor --output json`,
	}
	target.register(command)
	sources.register(command)
	output := outputFlag(command)
	command.RunE = func(*cobra.Command, []string) error {
		ctx, node, done, err := target.open()
		if err != nil {
			return err
		}
		defer done()
		examined, managed := sources.doctorTarget(ctx, node)
		// Kubelet's log is quoted. The node's files tell its secrets without a call to Key Vault.
		doctor.LearnSecrets(ctx, steps.Options{Host: examined.Host}, managed)
		run := diagnose(ctx, examined)
		if output.value == formatJSON {
			err = printJSON(os.Stdout, run)
		} else {
			err = printBytes(run.text(), nil)
		}
		if run.ExitCode != fault.OK {
			return exitStatus(run.ExitCode)
		}
		return err
	}
	return command
}

// doctorTarget loads as much of the config as it can: the flags' sources, or else the latest run's.
// It also returns the files that the agent manages.
func (f *configFlags) doctorTarget(ctx context.Context, node host.Host) (examined doctor.Target, managed []string) {
	record, err := store.Read(node)
	if err != nil {
		log.Warnf("cannot tell what the latest run read: %v", err)
	}
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	request, err := f.request()
	if err == nil && request.IsDefault() {
		latest := record.Source.Request
		latest.IMDSFile = cmp.Or(request.IMDSFile, latest.IMDSFile)
		request, examined.Lost = latest, record.Source.Lost
		if examined.Lost != "" {
			// A source of that run may have been standard input.
			request.Configs = nil
		}
	}
	options, findings, loadErr := loader.Config(ctx, node.View(), request)
	err = cmp.Or(err, loadErr)
	if err == nil {
		err = findings.Err()
	}
	examined.Options, examined.ConfigError = options, err
	for _, certificate := range report.Certificates(node.View()) {
		examined.Certificates = append(examined.Certificates, certificate.Path)
	}
	return examined, record.Managed()
}

func diagnose(ctx context.Context, examined doctor.Target) doctorReport {
	run := doctorReport{Result: report.ResultSucceeded, Checks: doctor.Diagnose(ctx, examined)}
	for i, check := range run.Checks {
		run.Checks[i].Message = bundle.Scrub(check.Message)
		if check.Status == doctor.VerdictFailed && run.ExitCode == fault.OK {
			run.Result, run.ExitCode = report.ResultFailed, check.ExitCode
		}
	}
	return run
}

func (r doctorReport) text() (text []byte) {
	count := map[doctor.Verdict]int{}
	for _, check := range r.Checks {
		count[check.Status]++
		text = fmt.Appendf(text, "%-7s  %-13s  %s\n", check.Status, check.Name, check.Message)
		if check.Remedy != "" {
			text = fmt.Appendf(text, "%24sfix: %s\n", "", check.Remedy)
		}
	}
	return fmt.Appendf(text, "\nok: %d, warnings: %d, failed: %d, skipped: %d (exit %d)\n",
		count[doctor.VerdictOK], count[doctor.VerdictWarning], count[doctor.VerdictFailed], count[doctor.VerdictSkipped],
		r.ExitCode)
}
