package display

import (
	"fmt"
	"io"
	"strings"
	"time"

	"azure-node-agent/agent/inspect"
	"azure-node-agent/agent/report"
)

// A certificate with fewer days than this is worth a line. Kubelet renews its own long before.
const fewDays = 30

// Status prints a verdict on the node, the last run, and then whatever is amiss, each with what to do.
// The cause of a failed run is left to Failure.
func Status(out io.Writer, status inspect.Status, verbose bool) {
	s := styleOf(out)
	amiss := s.amiss(status)
	verdict := s.paint(green, "this node is well")
	switch {
	case status.Result == report.ResultRunning:
		verdict = s.paint(cyan, "a run is under way")
	case status.Result == report.ResultFailed || amiss != "":
		verdict = s.paint(red, "this node needs attention")
	case status.Held != "" || status.Daemon.Waiting != "" || status.Daemon.Rollout != "":
		verdict = s.paint(yellow, "this node is waiting")
	}
	fmt.Fprintln(out, verdict)
	if status.Revision != "" {
		fmt.Fprintln(out, "revision", status.Revision)
	}
	fmt.Fprintf(out, "run of %s %s\n", status.StartedAt.Local().Format(time.RFC3339), s.outcome(status.Run))
	s.timings(out, status.Run, verbose)
	for _, certificate := range status.Certificates {
		if certificate.DaysLeft >= 0 && (verbose || certificate.DaysLeft < fewDays) {
			fmt.Fprintf(out, "certificate %s: %s left (%s)\n",
				certificate.Path, count(certificate.DaysLeft, "day"), certificate.NotAfter.Format(time.DateOnly))
		}
	}
	for _, check := range status.Checks {
		if check.Result == report.Unchecked {
			_, _ = io.WriteString(out, s.doubt(check))
		}
	}
	if status.Daemon.Waiting != "" {
		_, _ = io.WriteString(out, s.finding("daemon:", "waiting: "+status.Daemon.Waiting, ""))
	}
	if status.Daemon.Rollout != "" {
		_, _ = io.WriteString(out, s.finding("rollout:", status.Daemon.Rollout, ""))
	}
	_, _ = io.WriteString(out, amiss)
}

// timings prints the steps that are running, or all with a bar for their time, and the run's warnings.
func (s style) timings(out io.Writer, run report.Run, all bool) {
	const barWidth = 12
	width, warnings := nameWidth(run), run.Warnings
	for _, step := range run.Steps {
		if all {
			bar := strings.Repeat("#", int(min(barWidth, barWidth*step.DurationMs/max(1, run.DurationMs))))
			_, _ = io.WriteString(out, withReason(fmt.Sprintf("%s %-*s", s.heading(step, width), barWidth, bar), step))
		} else if step.Status == report.StatusRunning {
			_, _ = io.WriteString(out, withReason(s.paint(cyan, "running")+" "+step.Name, step))
		}
		for _, warning := range step.Warnings {
			warnings = append(warnings, "step "+step.Name+": "+warning)
		}
	}
	for _, warning := range warnings {
		_, _ = io.WriteString(out, s.finding("warning:", warning, ""))
	}
}

// amiss is what needs a person, besides a failed run.
func (s style) amiss(status inspect.Status) string {
	var text strings.Builder
	for _, check := range status.Checks {
		if check.Result == report.NotInEffect && check.Reason != status.Error {
			text.WriteString(s.doubt(check))
		}
	}
	for _, certificate := range status.Certificates {
		if certificate.DaysLeft < 0 {
			text.WriteString(s.finding("certificate", certificate.Path+": expired on "+
				certificate.NotAfter.Format(time.DateOnly), "`agent doctor` says how to replace it"))
		}
	}
	for i, change := range status.Drift {
		remedy := ""
		if i == len(status.Drift)-1 {
			remedy = "`agent run` repairs it, and keeps a copy of any edit"
		}
		text.WriteString(s.finding("drift:",
			fmt.Sprintf("a repair would %s %s %s", change.Action, change.Kind, change.Target), remedy))
	}
	if problem := status.Daemon.DriftProblem; problem != "" {
		text.WriteString(s.finding("drift:", "it cannot be measured or repaired: "+problem, ""))
	}
	if problem := status.Daemon.Problem; problem != "" && !strings.Contains(problem, status.Outcome()) {
		text.WriteString(s.finding("daemon:", problem, ""))
	}
	return text.String()
}
