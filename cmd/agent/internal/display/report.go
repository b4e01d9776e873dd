package display

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/inspect"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/secret"
	"azure-node-agent/steps/doctor"
)

// Checkup is a line for each of doctor's checks, and their count.
func Checkup(checkup inspect.Checkup) (text []byte) {
	tally := map[doctor.Verdict]int{}
	for _, check := range checkup.Checks {
		tally[check.Status]++
		text = fmt.Appendf(text, "%-7s  %-13s  %s\n", check.Status, check.Name, check.Message)
		if check.Remedy != "" {
			text = fmt.Appendf(text, "%24sfix: %s\n", "", check.Remedy)
		}
	}
	return fmt.Appendf(text, "\nok: %d, warnings: %d, failed: %d, skipped: %d (exit %d)\n",
		tally[doctor.VerdictOK], tally[doctor.VerdictWarning], tally[doctor.VerdictFailed], tally[doctor.VerdictSkipped],
		checkup.ExitCode)
}

// Revisions prints those that a node can return to.
func Revisions(out io.Writer, list report.Revisions) {
	if len(list.Revisions) == 0 {
		fmt.Fprintln(out, "no run has succeeded on this node")
	}
	for _, revision := range list.Revisions {
		line := revision.Name + "  applied before the agent's upgrade"
		if !revision.AppliedAt.IsZero() {
			line = revision.Name + "  applied " + revision.AppliedAt.Local().Format(time.RFC3339)
		}
		if revision.InEffect {
			line += "  " + styleOf(out).paint(green, "in effect")
		}
		fmt.Fprintln(out, line)
	}
}

// doubts prints the checks that did not pass, and counts those that failed.
func doubts(out io.Writer, run report.Run) (failed int) {
	for _, check := range run.Checks {
		if check.Result == report.NotInEffect {
			failed++
		}
		if check.Result != report.InEffect && check.Reason != run.Error {
			_, _ = io.WriteString(out, styleOf(out).doubt(check))
		}
	}
	return failed
}

func (s style) doubt(check report.Check) string {
	label := "unchecked:"
	if check.Result == report.NotInEffect {
		label = "not in effect:"
	}
	return s.finding(label, check.Name+": "+check.Reason, check.Remedy)
}

// finding is a line, and under it the remedy, if there is one.
func (s style) finding(label, text, remedy string) string {
	if remedy != "" {
		text += "\n  " + remedy
	}
	return s.paint(yellow, label) + " " + text + "\n"
}

// Summary prints the checks that did not pass, and the run's outcome in one line.
func Summary(out io.Writer, run report.Run) {
	s := styleOf(out)
	line := s.outcome(run)
	if failed := doubts(out, run); failed > 0 {
		line += fmt.Sprintf("; not in effect: %d", failed)
	}
	if run.Revision != "" && run.Result == report.ResultSucceeded {
		line += s.paint(dim, " (revision "+run.Revision+")")
	}
	fmt.Fprintln(out, line)
}

func (s style) outcome(run report.Run) string {
	result, took := s.paint(resultColours[run.Result], string(run.Result)), duration(run.DurationMs)
	changes := count(len(run.Changes()), "change")
	line := fmt.Sprintf("%s in %s: %s", result, took, changes)
	if run.Result == report.ResultRunning {
		line = fmt.Sprintf("%s for %s: %s so far", result, duration(time.Since(run.StartedAt).Milliseconds()), changes)
	} else if run.DryRun {
		line = fmt.Sprintf("dry run %s pending, nothing written", line)
	}
	blocked := 0
	for _, step := range run.Steps {
		if step.Status == report.StatusBlocked {
			blocked++
		}
	}
	if run.Held != "" {
		line += "; the rest is " + run.Held
	} else if blocked > 0 {
		line += "; " + count(blocked, "step") + " could not run"
	}
	return line
}

func count(n int, thing string) string {
	switch n {
	case 0:
		return "no " + thing + "s"
	case 1:
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// Failure prints why the run failed, if it did: the first cause with the exit code, then the others.
func Failure(out io.Writer, run report.Run) {
	if run.Result != report.ResultFailed {
		return
	}
	printError(out, run.FailedStep, run.Error, fmt.Sprintf(" (exit %d)", run.ExitCode), run.Remedy)
	for _, step := range run.Steps {
		// Steps that share an input fail with the same words.
		if step.Status == report.StatusFailed && step.Reason != run.Error {
			printError(out, step.Name, step.Reason, "", step.Remedy)
		}
	}
	if run.RolledBack && run.DryRun {
		fmt.Fprintln(out, "  the change would be rolled back to revision", run.Revision)
	} else if run.RolledBack {
		fmt.Fprintln(out, "  the change was rolled back, and the node is on revision", run.Revision)
	}
}

// JSON is indented, and escapes no HTML.
func JSON(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return text.Bytes(), err
}

// Error prints an error that ends the process.
func Error(out io.Writer, err error) {
	code := fmt.Sprintf(" (exit %d)", fault.CodeOf(err))
	printError(out, "", secret.Redact(err.Error()), code, secret.Redact(fault.RemedyOf(err)))
}

// printError gives each line of the cause a line of its own: a config's errors come all at once.
func printError(out io.Writer, step, cause, suffix, remedy string) {
	prefix := styleOf(out).paint(red, "error:") + " "
	if step != "" {
		prefix += "step " + step + ": "
	}
	fmt.Fprintln(out, prefix+strings.ReplaceAll(cause, "\n", "\n"+prefix)+suffix)
	if remedy != "" {
		fmt.Fprintln(out, "  "+remedy)
	}
}
