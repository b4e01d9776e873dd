package scm

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"
	"golang.org/x/sys/windows/svc/mgr"
	"pgregory.net/rapid"
)

func TestArgumentsSurviveExpansionAndSplitting(t *testing.T) {
	t.Setenv("V", "expanded")
	const binary = `C:\Program Files\k\kubelet.exe`
	pieces := rapid.SliceOf(rapid.SampledFrom([]string{" ", "\t", `"`, `\`, "%", "V", "%V%", "é", "="}))
	arg := rapid.Map(pieces, func(pieces []string) string { return strings.Join(pieces, "") })
	for seed := range 2000 {
		args := rapid.SliceOfN(arg, 0, 4).Example(seed)
		line, err := registry.ExpandString(CommandLine(binary, args))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := windows.DecomposeCommandLine(line); err != nil ||
			!slices.Equal(got, append([]string{binary}, args...)) {
			t.Fatalf("%q became %s and then %q, %v", args, line, got, err)
		}
	}
}

type recordedRecovery struct {
	actions  []mgr.RecoveryAction
	nonCrash bool
}

func (r *recordedRecovery) SetRecoveryActions(actions []mgr.RecoveryAction, _ uint32) error {
	r.actions = actions
	return nil
}

func (r *recordedRecovery) SetRecoveryActionsOnNonCrashFailures(flag bool) error {
	r.nonCrash = flag
	return nil
}

func TestAnyFailureRestartsAfterADelay(t *testing.T) {
	var got recordedRecovery
	if err := restartOnFailure(&got); err != nil {
		t.Fatal(err)
	}
	last := got.actions[len(got.actions)-1]
	if last.Type != mgr.ServiceRestart || last.Delay.Seconds() != 5 || !got.nonCrash {
		t.Errorf("got %+v", got)
	}
}

// It comes before any other use of the manager, since the first connection is what is at stake.
func TestQueriesMayComeAtOnce(t *testing.T) {
	var all sync.WaitGroup
	for range 16 {
		all.Go(func() {
			if _, err := Query("EventLog"); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}

func TestDefineAndRelease(t *testing.T) {
	const name = "azure-node-agent-test"
	if manager, err := mgr.Connect(); err != nil || manager.Disconnect() != nil {
		t.Skipf("needs an administrator: %v", err)
	}
	expect := func(err error, want Definition) {
		t.Helper()
		got, readErr := Installed(name)
		if diff := cmp.Diff(want, got); err != nil || readErr != nil || diff != "" {
			t.Fatal(err, readErr, diff)
		}
	}
	full := Definition{
		DisplayName: name + mark, CommandLine: CommandLine(`C:\k\x.exe`, []string{"--a=%PATH%"}), StartType: mgr.StartManual,
		Needs: []string{"containerd", "hns"}, Environment: []string{"A=1", "B=two words"},
	}
	bare := Definition{DisplayName: name + mark, CommandLine: "y.exe", StartType: mgr.StartManual}
	expect(Define(name, full), full)
	expect(Define(name, bare), bare)
	if err := Release(name); err != nil {
		t.Fatal(err)
	}
	if _, err := Query(name); !errors.Is(err, ErrMissing) {
		t.Fatalf("a service that was created is still there: %v", err)
	}

	image := Definition{
		DisplayName: "Image's", CommandLine: `%SystemRoot%\nssm.exe`, Needs: []string{"docker"}, StartType: mgr.StartDisabled,
	}
	expect(create(name, image), image)
	t.Cleanup(func() { _ = with(name, windows.DELETE, (*mgr.Service).Delete) })
	expect(Define(name, bare), bare)
	expect(Define(name, full), full)
	expect(Release(name), image)
}
