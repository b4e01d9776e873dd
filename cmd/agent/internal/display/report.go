package display

import (
	"fmt"
	"io"
	"strings"
	"time"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/secret"
)

func nameWidth(report agent.Report) (width int) {
	for _, step := range report.Steps {
		width = max(width, len(step.Name))
	}
	return width
}

func (s style) heading(step agent.StepReport, nameWidth int) string {
	status := s.paint(statusColours[step.Status], fmt.Sprintf("%-9s", step.Status))
	return fmt.Sprintf("%s %-*s %6s", status, nameWidth, step.Name, duration(step.DurationMs))
}

func withReason(heading string, step agent.StepReport) string {
	return strings.TrimRight(heading+"  "+strings.ReplaceAll(step.Reason, "\n", "; "), " ") + "\n"
}

// step leaves diffs out of a real run's log, where they would bury the outcome.
func (s style) step(step agent.StepReport, nameWidth int, dryRun bool) string {
	var text strings.Builder
	text.WriteString(withReason(s.heading(step, nameWidth), step))
	for _, change := range step.Changes {
		words := []string{change.Action, string(change.Kind), change.Target}
		if change.Kind == agent.KindFile || change.Kind == agent.KindAction {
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
func Timings(out io.Writer, report agent.Report) {
	const barWidth = 12
	s := styleOf(out)
	_, _ = fmt.Fprintf(out, "run started %s\n", report.StartedAt.Local().Format(time.RFC3339))
	for _, step := range report.Steps {
		bar := strings.Repeat("#", int(min(barWidth, barWidth*step.DurationMs/max(1, report.DurationMs))))
		_, _ = io.WriteString(out, withReason(fmt.Sprintf("%s %-*s", s.heading(step, nameWidth(report)), barWidth, bar), step))
		for _, warning := range step.Warnings {
			_, _ = fmt.Fprintf(out, "  %s %s\n", s.paint(yellow, "warning:"), warning)
		}
	}
	for _, warning := range report.Warnings {
		_, _ = fmt.Fprintf(out, "%s %s\n", s.paint(yellow, "warning:"), warning)
	}
}

// Health prints how the node stands now.
func Health(out io.Writer, drift []agent.Change, certificates []agent.Certificate, daemonProblem string) {
	const soon = 30
	s := styleOf(out)
	for _, certificate := range certificates {
		left := fmt.Sprintf("%d days left", certificate.DaysLeft)
		if certificate.DaysLeft < 0 {
			left = s.paint(red, "expired")
		} else if certificate.DaysLeft < soon {
			left = s.paint(yellow, left)
		}
		_, _ = fmt.Fprintf(out, "certificate %s: %s (%s)\n", certificate.Path, left, certificate.NotAfter.Format(time.DateOnly))
	}
	for _, change := range drift {
		_, _ = fmt.Fprintf(out, "%s a repair would %s %s %s\n", s.paint(yellow, "drift:"), change.Action, change.Kind, change.Target)
	}
	if len(drift) == 0 {
		_, _ = fmt.Fprintln(out, "drift: none")
	}
	if daemonProblem != "" {
		_, _ = fmt.Fprintf(out, "%s %s\n", s.paint(red, "daemon:"), daemonProblem)
	}
}

// Summary prints the run's outcome in one line.
func Summary(out io.Writer, report agent.Report) {
	changes := len(report.Changes())
	count := fmt.Sprintf("%d changes", changes)
	switch changes {
	case 0:
		count = "no changes"
	case 1:
		count = "1 change"
	}
	if report.Held != "" {
		count += "; the rest is " + report.Held
	}
	colour := map[agent.Result]string{agent.ResultRunning: cyan, agent.ResultSucceeded: green, agent.ResultFailed: red}[report.Result]
	result, took := styleOf(out).paint(colour, string(report.Result)), duration(report.DurationMs)
	switch {
	case report.Result == agent.ResultRunning:
		_, _ = fmt.Fprintf(out, "%s for %s: %s so far\n", result, duration(time.Since(report.StartedAt).Milliseconds()), count)
	case report.DryRun:
		_, _ = fmt.Fprintf(out, "dry run %s in %s: %s pending, nothing written\n", result, took, count)
	default:
		_, _ = fmt.Fprintf(out, "%s in %s: %s\n", result, took, count)
	}
}

// Failure prints why the run failed, if it did: the first cause with the exit code, then the others.
func Failure(out io.Writer, report agent.Report) {
	if report.Result != agent.ResultFailed {
		return
	}
	printError(out, report.FailedStep, report.Error, fmt.Sprintf(" (exit %d)", report.ExitCode), report.Remedy)
	for _, step := range report.Steps {
		// Steps that share an input fail with the same words.
		if step.Status == agent.StatusFailed && step.Reason != report.Error {
			printError(out, step.Name, step.Reason, "", step.Remedy)
		}
	}
	if report.RolledBack {
		_, _ = fmt.Fprintln(out, "  the change was rolled back, and the node is on its last good state")
	}
}

// Error prints an error that ends the process.
func Error(out io.Writer, err error) {
	printError(out, "", secret.Redact(err.Error()), fmt.Sprintf(" (exit %d)", fault.CodeOf(err)), secret.Redact(fault.RemedyOf(err)))
}

// printError gives each line of the cause a line of its own: a config's errors come all at once.
func printError(out io.Writer, step, cause, suffix, remedy string) {
	prefix := styleOf(out).paint(red, "error:") + " "
	if step != "" {
		prefix += "step " + step + ": "
	}
	_, _ = fmt.Fprintln(out, prefix+strings.ReplaceAll(cause, "\n", "\n"+prefix)+suffix)
	if remedy != "" {
		_, _ = fmt.Fprintln(out, "  "+remedy)
	}
}
