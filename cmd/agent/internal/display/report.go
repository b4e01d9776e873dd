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

func nameWidth(run report.Run) (width int) {
	for _, step := range run.Steps {
		width = max(width, len(step.Name))
	}
	return width
}

func (s style) heading(step report.Step, nameWidth int) string {
	status := s.paint(statusColours[step.Status], fmt.Sprintf("%-9s", step.Status))
	return fmt.Sprintf("%s %-*s %6s", status, nameWidth, step.Name, duration(step.DurationMs))
}

func withReason(heading string, step report.Step) string {
	return strings.TrimRight(heading+"  "+strings.ReplaceAll(step.Reason, "\n", "; "), " ") + "\n"
}

// step leaves diffs out of a real run's log, where they would bury the outcome.
func (s style) step(step report.Step, nameWidth int, dryRun bool) string {
	var text strings.Builder
	text.WriteString(withReason(s.heading(step, nameWidth), step))
	for _, change := range step.Changes {
		words := []string{change.Action, string(change.Kind), change.Target}
		if change.Kind == report.KindFile || change.Kind == report.KindAction {
			words = []string{change.Action, change.Target}
		}
		if dryRun {
			words[0] = "would " + words[0]
		}
		if change.Detail != "" {
			words = append(words, s.paint(dim, "("+change.Detail+")"))
		}
		text.WriteString("  " + strings.Join(words, " ") + "\n")
		if dryRun || s.width > 0 {
			s.diff(&text, change.Diff)
		}
	}
	return text.String()
}

func (s style) diff(out *strings.Builder, diff string) {
	colours := map[byte]string{'+': green, '-': red, '@': cyan}
	// The two lines before the first hunk only repeat the path.
	_, hunks, _ := strings.Cut(diff, "\n@@")
	if hunks == "" {
		return
	}
	for line := range strings.Lines("@@" + hunks) {
		out.WriteString("    " + s.paint(colours[line[0]], strings.TrimSuffix(line, "\n")) + "\n")
	}
}

// Timings prints each step with a bar for its time.
func Timings(out io.Writer, run report.Run) {
	const barWidth = 12
	s := styleOf(out)
	fmt.Fprintf(out, "run started %s\n", run.StartedAt.Local().Format(time.RFC3339))
	if run.Revision != "" {
		fmt.Fprintln(out, "revision", run.Revision)
	}
	width := nameWidth(run)
	for _, step := range run.Steps {
		bar := strings.Repeat("#", int(min(barWidth, barWidth*step.DurationMs/max(1, run.DurationMs))))
		_, _ = io.WriteString(out, withReason(fmt.Sprintf("%s %-*s", s.heading(step, width), barWidth, bar), step))
		for _, warning := range step.Warnings {
			fmt.Fprintf(out, "  %s %s\n", s.paint(yellow, "warning:"), warning)
		}
	}
	for _, warning := range run.Warnings {
		fmt.Fprintf(out, "%s %s\n", s.paint(yellow, "warning:"), warning)
	}
}

// Health prints how the node stands now.
func Health(out io.Writer, status inspect.Status) {
	const soon = 30
	s := styleOf(out)
	for _, certificate := range status.Certificates {
		left := fmt.Sprintf("%d days left", certificate.DaysLeft)
		if certificate.DaysLeft < 0 {
			left = s.paint(red, "expired")
		} else if certificate.DaysLeft < soon {
			left = s.paint(yellow, left)
		}
		fmt.Fprintf(out, "certificate %s: %s (%s)\n", certificate.Path, left, certificate.NotAfter.Format(time.DateOnly))
	}
	for _, change := range status.Drift {
		fmt.Fprintf(out, "%s a repair would %s %s %s\n", s.paint(yellow, "drift:"), change.Action, change.Kind, change.Target)
	}
	if len(status.Drift) == 0 {
		fmt.Fprintln(out, "drift: none")
	}
	if status.Daemon.Problem != "" {
		fmt.Fprintf(out, "%s %s\n", s.paint(red, "daemon:"), status.Daemon.Problem)
	}
	if status.Daemon.Waiting != "" {
		fmt.Fprintf(out, "%s waiting: %s\n", s.paint(yellow, "daemon:"), status.Daemon.Waiting)
	}
}

// Checkup is a line for each of doctor's checks, and their count.
func Checkup(checkup inspect.Checkup) (text []byte) {
	count := map[doctor.Verdict]int{}
	for _, check := range checkup.Checks {
		count[check.Status]++
		text = fmt.Appendf(text, "%-7s  %-13s  %s\n", check.Status, check.Name, check.Message)
		if check.Remedy != "" {
			text = fmt.Appendf(text, "%24sfix: %s\n", "", check.Remedy)
		}
	}
	return fmt.Appendf(text, "\nok: %d, warnings: %d, failed: %d, skipped: %d (exit %d)\n",
		count[doctor.VerdictOK], count[doctor.VerdictWarning], count[doctor.VerdictFailed], count[doctor.VerdictSkipped],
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
		label := "unchecked:"
		if check.Result == report.NotInEffect {
			label, failed = "not in effect:", failed+1
		}
		if check.Result == report.InEffect || check.Reason == run.Error {
			continue
		}
		fmt.Fprintf(out, "%s %s: %s\n", styleOf(out).paint(yellow, label), check.Name, check.Reason)
		if check.Remedy != "" {
			fmt.Fprintln(out, "  "+check.Remedy)
		}
	}
	return failed
}

// Summary prints the checks that did not pass, and the run's outcome in one line.
func Summary(out io.Writer, run report.Run) {
	changes := len(run.Changes())
	count := fmt.Sprintf("%d changes", changes)
	switch changes {
	case 0:
		count = "no changes"
	case 1:
		count = "1 change"
	}
	if failed := doubts(out, run); failed > 0 {
		count += fmt.Sprintf("; not in effect: %d", failed)
	}
	if run.Held != "" {
		count += "; the rest is " + run.Held
	}
	result, took := styleOf(out).paint(resultColours[run.Result], string(run.Result)), duration(run.DurationMs)
	switch {
	case run.Result == report.ResultRunning:
		fmt.Fprintf(out, "%s for %s: %s so far\n", result, duration(time.Since(run.StartedAt).Milliseconds()), count)
	case run.DryRun:
		fmt.Fprintf(out, "dry run %s in %s: %s pending, nothing written\n", result, took, count)
	default:
		fmt.Fprintf(out, "%s in %s: %s\n", result, took, count)
	}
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
