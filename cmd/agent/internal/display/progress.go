package display

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/report"
)

const (
	redrawEvery = 100 * time.Millisecond
	// In a log, a step that takes this long is named, since it holds back the lines after it.
	mentionEvery = 15 * time.Second
)

// Detail is which steps a run prints.
type Detail int

// The levels. Warnings go to the log at each.
const (
	NoSteps Detail = iota
	// StepsOfNote are those that changed something or failed.
	StepsOfNote
	EveryStep
)

// Progress prints a step once it and those before it have ended, so the order never varies.
// On a terminal, a last line shows the steps that are running.
type Progress struct {
	out     io.Writer
	style   style
	log     *logrus.Logger
	detail  Detail
	stop    chan struct{}
	ticking sync.WaitGroup

	// screen guards the outputs and lastLine.
	screen   sync.Mutex
	lastLine bool

	mu sync.Mutex
	// active are the steps that are running.
	active            []report.Step
	listed, nameWidth int
	printed           int
	warned            int
	began             map[string]time.Time
}

// NewProgress starts the display.
func NewProgress(out io.Writer, log *logrus.Logger, detail Detail) *Progress {
	p := &Progress{out: out, log: log, detail: detail, stop: make(chan struct{}), began: map[string]time.Time{}}
	interval, tick := mentionEvery, p.mention
	if detail != NoSteps {
		p.style = styleOf(out)
	}
	if p.style.width > 0 {
		interval, tick = redrawEvery, p.redraw
		log.SetOutput(aboveLastLine{p, os.Stderr})
	}
	p.ticking.Go(func() {
		for ticks := time.Tick(interval); ; {
			select {
			case <-ticks:
				tick()
			case <-p.stop:
				return
			}
		}
	})
	return p
}

// Update takes the report's latest version.
func (p *Progress) Update(run report.Run) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.active = p.active[:0]; p.listed != len(run.Steps) {
		p.listed, p.nameWidth = len(run.Steps), nameWidth(run)
	}
	for ; p.warned < len(run.Warnings); p.warned++ {
		p.log.Warn(run.Warnings[p.warned])
	}
	for i := p.printed; i < len(run.Steps); i++ {
		if step := &run.Steps[i]; step.Status == report.StatusRunning {
			if p.active = append(p.active, *step); p.began[step.Name].IsZero() {
				p.began[step.Name] = time.Now()
			}
		}
	}
	for ; p.printed < len(run.Steps) && run.Steps[p.printed].Status.Ended(); p.printed++ {
		step := run.Steps[p.printed]
		ofNote := step.Status == report.StatusChanged || step.Status == report.StatusFailed
		if p.detail == EveryStep || p.detail == StepsOfNote && ofNote {
			text := p.style.step(step, p.nameWidth, run.DryRun, p.detail == EveryStep)
			_, _ = io.WriteString(aboveLastLine{p, p.out}, text)
		}
		for _, warning := range step.Warnings {
			p.log.WithField("step", step.Name).Warn(warning)
		}
	}
}

// Close ends the display.
func (p *Progress) Close() {
	close(p.stop)
	p.ticking.Wait()
	_, _ = aboveLastLine{p, io.Discard}.Write(nil)
}

func (p *Progress) running() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	var steps []string
	for _, step := range p.active {
		text := step.Name + " " + duration(time.Since(p.began[step.Name]).Milliseconds())
		if step.Reason != "" {
			text += " (" + strings.ReplaceAll(step.Reason, "\n", "; ") + ")"
		}
		steps = append(steps, text)
	}
	return strings.Join(steps, ", ")
}

func (p *Progress) mention() {
	if steps := p.running(); steps != "" {
		p.log.Info("still running: " + steps)
	}
}

func (p *Progress) redraw() {
	steps := p.running()
	if steps == "" {
		return
	}
	p.screen.Lock()
	defer p.screen.Unlock()
	line := "running   " + steps
	_, _ = fmt.Fprint(p.out, eraseLine, p.style.paint(cyan, line[:min(len(line), p.style.width-1)]))
	p.lastLine = true
}

const eraseLine = "\r\x1b[K"

// aboveLastLine erases the line of running steps before it writes; the next tick draws it again.
type aboveLastLine struct {
	progress *Progress
	out      io.Writer
}

func (w aboveLastLine) Write(text []byte) (int, error) {
	w.progress.screen.Lock()
	defer w.progress.screen.Unlock()
	if w.progress.lastLine {
		_, _ = io.WriteString(w.progress.out, eraseLine)
		w.progress.lastLine = false
	}
	return w.out.Write(text)
}
