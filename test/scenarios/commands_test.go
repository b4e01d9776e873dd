//go:build linux

package scenarios

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"azure-node-agent/agent/report"
)

func TestCommands(t *testing.T) {
	bin := buildAgent(t)
	for name, test := range map[string]func(*testing.T, cloudFolder){
		"a dry run predicts the run": dryRunPredictsTheRun,
		"no output holds a secret":   noOutputHoldsASecret,
		"bad config leaves a report": badConfigLeavesAReport,
		"SIGTERM leaves a report":    signalLeavesAReport,
		"help has an example":        helpHasAnExample,
		"colour needs a terminal":    colourNeedsATerminal,

		"a scale set instance has one name":         scaleSetInstanceHasOneName,
		"node addresses follow IMDS and the config": nodeAddressesFollowIMDSAndTheConfig,
		"IMDS faults are logged and blank nothing":  imdsFaultsAreLoggedAndBlankNothing,
	} {
		t.Run(name, func(t *testing.T) { test(t, newCloudFolder(t, bin, nil)) })
	}
}

func (f cloudFolder) command(args ...string) *exec.Cmd {
	command := exec.Command(f.agent, args...)
	command.Dir, command.Env = f.dir, []string{"TERM=xterm"}
	return command
}

// onNode returns a command about the tree "node", with a layer over base.yaml.
func (f cloudFolder) onNode(words, layer string) *exec.Cmd {
	command := f.command(strings.Fields(words + " --root node --imds-file imds.json --config base.yaml --config -")...)
	command.Stdin = strings.NewReader(layer)
	return command
}

func finish(t *testing.T, command *exec.Cmd) (stdout, stderr string, code int) {
	t.Helper()
	var out, log bytes.Buffer
	command.Stdout, command.Stderr = &out, &log
	err := command.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	return out.String(), log.String(), command.ProcessState.ExitCode()
}

func reportOf(t *testing.T, command *exec.Cmd, wantCode int) (outcome report.Run) {
	t.Helper()
	command.Args = append(command.Args, "--output", "json")
	stdout, stderr, code := finish(t, command)
	err := json.Unmarshal([]byte(stdout), &outcome)
	if err != nil || code != wantCode || int(outcome.ExitCode) != wantCode {
		t.Fatalf("%s: exit %d, want %d (%v)\n%s%s", command, code, wantCode, err, stdout, stderr)
	}
	return outcome
}

func badConfigLeavesAReport(t *testing.T, f cloudFolder) {
	reportOf(t, f.onNode("run", "role: boss\nkubelett: {}"), 2)
	saved := reportOf(t, f.command("status", "--root", "node"), 2)
	if saved.Result != report.ResultFailed || len(saved.Findings) != 2 ||
		!strings.Contains(saved.Error, "did you mean kubelet?") {
		t.Errorf("the saved report is %+v", saved)
	}
	if _, err := os.Stat(filepath.Join(f.dir, "node/etc")); err == nil {
		t.Error("a bad config wrote to /etc")
	}
}

func signalLeavesAReport(t *testing.T, f cloudFolder) {
	asked := make(chan struct{}, 1)
	imds := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		select {
		case asked <- struct{}{}:
		default:
		}
		<-request.Context().Done()
	}))
	defer imds.Close()
	run := f.command("run", "--root", "node", "--config", "base.yaml", "--config", "-", "--timeout", "1m")
	run.Stdin = strings.NewReader("imds: {endpoint: " + imds.URL + "}")
	if err := run.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() { ended <- run.Wait() }()
	select {
	case <-asked:
	case err := <-ended:
		t.Fatalf("the run ended before it asked IMDS: %v", err)
	}
	const want = 128 + int(syscall.SIGTERM)
	if err := run.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := <-ended; run.ProcessState.ExitCode() != want {
		t.Errorf("the run ended with %v, want exit %d", err, want)
	}
	saved := reportOf(t, f.command("status", "--root", "node"), want)
	unfinished := slices.ContainsFunc(saved.Steps, func(step report.Step) bool { return !step.Status.Ended() })
	if saved.Result != report.ResultFailed || !strings.Contains(saved.Error, "stopped by a signal") || unfinished {
		t.Errorf("the saved report is %+v", saved)
	}
}

func helpHasAnExample(t *testing.T, f cloudFolder) {
	listed := regexp.MustCompile(`(?s)Available Commands:\n(.*?)\n\n`)
	paths := []string{""}
	for i := 0; i < len(paths); i++ {
		help, _, code := finish(t, f.command(strings.Fields(paths[i]+" --help")...))
		example := regexp.MustCompile(`(?s)\nExamples:\n.*agent` + paths[i] + `\b.*\n\n(Global )?Flags:`)
		if code != 0 || !example.MatchString(help) {
			t.Errorf("agent%s --help exits %d, or has no example:\n%s", paths[i], code, help)
		}
		if children := listed.FindStringSubmatch(help); children != nil {
			for line := range strings.Lines(children[1]) {
				paths = append(paths, paths[i]+" "+strings.Fields(line)[0])
			}
		}
	}
	if !slices.Contains(paths, " config view") {
		t.Errorf("the walk found only %q", paths)
	}
}

func colourNeedsATerminal(t *testing.T, f cloudFolder) {
	dryRun := func(env ...string) *exec.Cmd {
		command := f.onNode("run --dry-run", "")
		command.Env = append(command.Env, env...)
		return command
	}
	if shown := onTerminal(t, dryRun()); !strings.Contains(shown, "\x1b[32m+") {
		t.Errorf("no added line is green:\n%s", shown)
	}
	piped, _, _ := finish(t, dryRun())
	timedStep := regexp.MustCompile(`changed +certificates +[\d.]+m?s`)
	for _, c := range []struct{ name, shown, unwanted string }{
		{"NO_COLOR", onTerminal(t, dryRun("NO_COLOR=1")), `\x1b\[[\d;]*m`},
		{"a dumb terminal", onTerminal(t, dryRun("TERM=dumb")), `\x1b`},
		{"a pipe", piped, `[\x1b\r]`},
	} {
		if regexp.MustCompile(c.unwanted).MatchString(c.shown) || !timedStep.MatchString(c.shown) {
			t.Errorf("with %s the output is %q", c.name, c.shown)
		}
	}
}

func onTerminal(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	defer screen.Close()
	check(unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	check(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	command.Stdout, command.Stderr = terminal, terminal
	check(errors.Join(command.Start(), terminal.Close()))
	// Linux ends a terminal's output with EIO.
	shown, _ := io.ReadAll(screen)
	check(command.Wait())
	return string(shown)
}
