//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"azure-node-agent/test/lab"
)

// A script stands in for kubelet, so that one start can carry any number of flags. Systemd is the judge.
func TestAnyStringReachesArgv(t *testing.T) {
	t.Parallel()
	w := newWorker(t, lab.NodeOptions{})
	w.WriteFile(t, "/opt/print-argv",
		"#!/bin/sh\nprintf '%s\\0' \"$@\" >/run/argv.new; mv /run/argv.new /run/argv; exec sleep 1000\n")
	w.Boot(t)
	w.Run(t, "chmod", "+x", "/opt/print-argv")

	provision := func(t *testing.T, values []string) lab.Result {
		t.Helper()
		flags := map[string]string{}
		for i, value := range values {
			flags[fmt.Sprint("--flag-", i)] = value
		}
		encoded, err := json.Marshal(flags)
		if err != nil {
			t.Fatal(err)
		}
		layer := `{"kubelet": {"path": "/opt/print-argv", "version": "1.99.0", "config": {"failCgroupV1": false},
			"flags": ` + string(encoded) + `}}`
		return w.try(t, layer, "--only", "preflight,kubelet-config", "--log-level", "error")
	}
	assertArrive := func(t *testing.T, values []string) {
		t.Helper()
		if result := provision(t, values); result.ExitCode != 0 {
			t.Fatalf("exit %d: %s", result.ExitCode, result.Stderr)
		}
		w.Shell(t, "rm -f /run/argv; systemctl daemon-reload; systemctl restart kubelet")
		lab.Eventually(t, "the arguments", func() error {
			if !w.Exists(t, "/run/argv") {
				return fmt.Errorf("the script has not run: %.2000s", w.Journal(t, "kubelet"))
			}
			return nil
		})
		argv := strings.Split(w.ReadFile(t, "/run/argv"), "\x00")
		for i, value := range values {
			name := fmt.Sprint("--flag-", i, "=")
			at := slices.IndexFunc(argv, func(arg string) bool { return strings.HasPrefix(arg, name) })
			if at < 0 || argv[at] != name+value {
				t.Errorf("%s%+.80q did not arrive; in its place is %+.80q", name, value, argv[max(at, 0)])
			}
		}
	}

	t.Run("generated", func(t *testing.T) { assertArrive(t, argvSamples(1500)) })
	t.Run("up to the limit, and no further", func(t *testing.T) {
		const tooLong = 131000
		result := provision(t, []string{strings.Repeat("x", tooLong)})
		var size, limit int
		_, sizes, _ := strings.Cut(result.Stderr, "together are ")
		_, err := fmt.Sscanf(sizes, "%d characters long, and a command line takes %d", &size, &limit)
		if err != nil || result.ExitCode != 2 {
			t.Fatalf("exit %d: %s", result.ExitCode, result.Stderr)
		}
		assertArrive(t, []string{strings.Repeat("x", tooLong-(size-limit))})
	})
}

// argvSamples leaves out what the agent refuses, and aks-engine's spelling of an empty value.
func argvSamples(generated int) []string {
	awkward := rapid.SampledFrom([]string{
		`"`, `'`, `\`, `\\`, `\n`, `\x41`, "\\\n", "`", "$", "$HOME", "${PATH}", "$$", "%n", "%%", ";", " ; ", "#",
		"\n#", "\n", "\r", "\t", "\v", " ", "=",
		"\u0085", "\u00a0", "\u2028", "\ufeff", "😀",
	})
	carried := rapid.Rune().Filter(func(r rune) bool { return r != 0 && !unicode.Is(unicode.Noncharacter_Code_Point, r) })
	parts := rapid.SliceOfN(rapid.OneOf(awkward, rapid.StringOfN(carried, 1, 4, -1)), 0, 6)
	var values []string
	for r := rune(1); r < 256; r++ {
		values = append(values, string(r))
	}
	for seed := range generated {
		values = append(values, strings.Join(parts.Example(seed), ""))
	}
	return slices.DeleteFunc(values, func(value string) bool { return value == `""""` })
}
