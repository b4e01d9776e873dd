package command

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/secret"
	"azure-node-agent/test/lab"
)

func TestArgumentsAndEnvironmentArriveUnchanged(t *testing.T) {
	const text = `a "b" $c %d \e *`
	output, err := RunIn(t.Context(), []string{"GIVEN=" + text}, time.Minute,
		[]string{"sh", "-c", `printf '%s|%s' "$1" "$GIVEN"`, "sh", text})
	if err != nil || output != text+"|"+text {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestFailureShowsTheEndOfTheOutput(t *testing.T) {
	token := secret.New("planted-" + strings.Repeat("x", 2*shownBytes))
	_, err := RunIn(t.Context(), append(os.Environ(), "TOKEN="+token.Reveal()), time.Minute,
		[]string{"sh", "-c", `seq 100000; echo "$TOKEN" >&2; exit 34`})
	if want := "ended with exit status 34: 99997 | 99998 | 99999 | 100000 | (secret)"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	if code := fault.CodeOf(err); code != fault.Unclassified {
		t.Errorf("the program's status became exit code %d", code)
	}
}

func TestTimeout(t *testing.T) {
	if _, err := Run(t.Context(), time.Millisecond, []string{"sleep", "600"}); !errors.Is(err, ErrTimeout) {
		t.Errorf("got %v", err)
	}
}

func TestStoppingKillsChildrenToo(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	file, ended := filepath.Join(t.TempDir(), "pid"), make(chan error)
	go func() {
		_, err := Run(ctx, time.Hour, []string{
			"sh", "-c", `trap '' TERM; sleep 600 & echo $! >"$0.new"; mv "$0.new" "$0"; wait`, file,
		})
		ended <- err
	}()
	var pid []byte
	lab.Eventually(t, "the child starts", func() (err error) { pid, err = os.ReadFile(file); return err })
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	lab.Eventually(t, "the child ends", func() error {
		// A zombie has no command line either.
		if argv, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/cmdline"); len(argv) > 0 {
			return errors.New("it runs")
		}
		return nil
	})
}

func TestAChildThatStaysBehindHoldsNothingUp(t *testing.T) {
	output, err := Run(t.Context(), time.Hour, []string{"sh", "-c", "sleep 600 & echo $!"})
	pid, _ := strconv.Atoi(strings.TrimSpace(output))
	if err != nil || pid <= 0 {
		t.Fatalf("got %q, %v", output, err)
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Errorf("the child did not outlive its parent: %v", err)
	}
}
