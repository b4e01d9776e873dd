package display

import (
	"fmt"
	"slices"
	"strings"

	"azure-node-agent/agent/report"
)

func nameWidth(run report.Run) (width int) {
	for _, step := range run.Steps {
		width = max(width, len(step.Name))
	}
	return width
}

func (s style) heading(step report.Step, nameWidth int) string {
	status := s.paint(statusColours[step.Status], fmt.Sprintf("%-9s", step.Status))
	took := ""
	if step.Status.Ended() {
		took = duration(step.DurationMs)
	}
	return fmt.Sprintf("%s %-*s %6s", status, nameWidth, step.Name, took)
}

// withReason leaves out the cause of a failure, which Failure gives at the end.
func withReason(heading string, step report.Step) string {
	if step.Status != report.StatusFailed {
		heading += "  " + strings.ReplaceAll(step.Reason, "\n", "; ")
	}
	return strings.TrimRight(heading, " ") + "\n"
}

// step leaves diffs out of a real run's log, where they would bury the outcome.
func (s style) step(step report.Step, nameWidth int, dryRun, verbose bool) string {
	var text strings.Builder
	text.WriteString(withReason(s.heading(step, nameWidth), step))
	changes := step.Changes
	if !dryRun && !verbose {
		changes = withCreationsAsOne(changes)
	}
	for _, change := range changes {
		line := describe(change)
		if dryRun {
			line = "would " + line
		}
		if change.Detail != "" {
			line += " " + s.paint(dim, "("+change.Detail+")")
		}
		text.WriteString("  " + line + "\n")
		if dryRun || s.width > 0 {
			s.diff(&text, change.Diff)
		}
	}
	return text.String()
}

// withCreationsAsOne keeps a first boot to one screen: it names a step's first new file, and counts the others.
func withCreationsAsOne(changes []report.Change) []report.Change {
	isNew := func(kind report.Kind) func(report.Change) bool {
		return func(change report.Change) bool { return change.Action == "create" && change.Kind == kind }
	}
	if !slices.ContainsFunc(changes, isNew(report.KindFile)) {
		return changes
	}
	changes = slices.DeleteFunc(slices.Clone(changes), isNew(report.KindDirectory))
	first := slices.IndexFunc(changes, isNew(report.KindFile))
	rest := slices.DeleteFunc(slices.Clone(changes[first+1:]), isNew(report.KindFile))
	changes[first].Detail, changes[first].Diff = "", ""
	if others := len(changes[first+1:]) - len(rest); others > 0 {
		changes[first].Target += " and " + count(others, "more file")
	}
	return append(changes[:first+1], rest...)
}

func describe(change report.Change) string {
	if change.Kind == report.KindFile || change.Kind == report.KindAction {
		return change.Action + " " + change.Target
	}
	return fmt.Sprintf("%s %s %s", change.Action, change.Kind, change.Target)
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
