package kubeletconfig

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/test/lab"
)

// Kubelet checks this value after it has read all flags, gates and the config file, and before it
// touches the machine. A run that fails on it alone has accepted everything else.
const (
	stopFlag    = "--oom-score-adj=5000"
	stopMessage = "must be between -1000 and 1000"
)

type realKubelet struct {
	path    string
	version Version
}

// TestRealKubelets runs the versions in $KUBELET_VERSIONS, or six that span the supported range.
func TestRealKubelets(t *testing.T) {
	releases := strings.Fields(os.Getenv("KUBELET_VERSIONS"))
	if len(releases) == 0 {
		releases = []string{"1.17.5", "1.24.3", "1.29.4", "1.30.3", "1.31.4", "1.34.3"}
	}
	for _, release := range releases {
		t.Run(release, func(t *testing.T) {
			k := realKubelet{path: lab.KubernetesBinary(t, release, "kubelet")}
			var err error
			if k.version, err = ParseVersion(k.run(t, "--version")); err != nil {
				t.Fatal(err)
			}
			if stamp, ok := stampedVersion(k.path); !ok || stamp != k.version {
				t.Errorf("the file says %s (%t), the program %s", stamp, ok, k.version)
			}
			t.Run("flags", k.testFlagTable)
			t.Run("fields", k.testFieldTable)
			t.Run("gates", k.testGateTable)
			t.Run("labels", k.testLabels)
			t.Run("rendered", k.testRendered)
			t.Run("fatal", k.testFatalLine)
		})
	}
}

// output starts kubelet in an empty network namespace, with a flag that stops it early.
func (k realKubelet) output(t *testing.T, args ...string) string {
	t.Helper()
	if slices.Contains(args, "--cloud-provider=azure") {
		t.Fatal("the in-tree provider would call Azure's metadata address")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, k.path, slices.Concat(args, []string{stopFlag, "--root-dir=" + t.TempDir()})...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
	}
	out, err := cmd.CombinedOutput()
	if exit := new(exec.ExitError); err != nil && !errors.As(err, &exit) {
		lab.Unavailable(t, "needs a network namespace for kubelet: %v", err)
	}
	return string(out)
}

// run is output without the noise.
func (k realKubelet) run(t *testing.T, args ...string) string {
	t.Helper()
	if slices.Contains(args, "--help") {
		return k.output(t, args...)
	}
	return noise.ReplaceAllString(k.output(t, args...), "")
}

// noise is deprecation notices and the indented lines of the usage, which repeat errors' words.
var noise = regexp.MustCompile(`(?m)^(Flag --.* has been deprecated|[ \t]).*\n`)

func (k realKubelet) mustAccept(t *testing.T, args ...string) {
	t.Helper()
	out := k.run(t, args...)
	if !strings.Contains(out, stopMessage) || strings.Contains(out, "[invalid configuration") ||
		strings.Contains(out, "lenient") {
		t.Errorf("kubelet %s did not accept %.2000q:\n%.2000s", k.version, args, out)
	}
}

func configFlag(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return "--config=" + path
}

func (k realKubelet) testFlagTable(t *testing.T) {
	help, listed := k.run(t, "--help"), map[string]bool{}
	for _, match := range regexp.MustCompile(`(?m)^ {2,6}(?:-\w, )?--([\w-]+)`).FindAllStringSubmatch(help, -1) {
		listed[match[1]] = true
		if versions, ok := knownFlags()[match[1]]; !ok || !versions.has(k.version) {
			t.Errorf("the table lacks --%s", match[1])
		}
	}
	// Help leaves hidden flags out, so ask for each. A flag that is gone is asked of the versions
	// around its end only, which keeps the test short.
	for name, versions := range knownFlags() {
		if listed[name] || strings.HasPrefix(name, "windows-") || versions.gone != 0 && k.version.Minor > versions.gone+4 {
			continue
		}
		accepted := !strings.Contains(k.run(t, "--"+name+"=x", "--version"), "unknown flag")
		if accepted != versions.has(k.version) {
			t.Errorf("--%s is accepted: %t, but the table says %+v", name, accepted, versions)
		}
	}
	suites, _ := defaultFields()["tlsCipherSuites"].([]any)
	for _, suite := range suites {
		if name, _ := suite.(string); !regexp.MustCompile(name + `\b`).MatchString(help) {
			t.Errorf("kubelet does not list the cipher suite %s", name)
		}
	}
}

// testFieldTable gives each field a value of a wrong type, which only a known field fails on.
func (k realKubelet) testFieldTable(t *testing.T) {
	file := func(fields object) string {
		maps.Copy(fields, object{"apiVersion": configAPIVersion, "kind": configKind})
		content, err := json.Marshal(fields)
		if err != nil {
			t.Fatal(err)
		}
		return configFlag(t, content)
	}
	lacking := object{}
	for name, versions := range laterFields() {
		if !versions.has(k.version) {
			lacking[name] = []any{[]any{}}
		} else if k.version.Minor <= versions.since+3 &&
			strings.Contains(k.run(t, file(object{name: []any{[]any{}}})), stopMessage) {
			t.Errorf("kubelet ignores %s", name)
		}
	}
	if out := k.run(t, file(lacking)); !strings.Contains(out, stopMessage) {
		t.Errorf("kubelet knows a field that the table denies it:\n%.1000s", out)
	}
}

func (k realKubelet) testGateTable(t *testing.T) {
	for _, match := range regexp.MustCompile(`(\w+)=true\|false`).FindAllStringSubmatch(k.run(t, "--help"), -1) {
		if known, ok := knownGates()[match[1]]; !ok || !known.has(k.version) {
			t.Errorf("the table lacks %s", match[1])
		}
	}
	// Every value that the table allows gets past the check for unknown and locked gates.
	for _, on := range []bool{true, false} {
		allowed := map[string]bool{}
		for name := range knownGates() {
			if acceptsGate(k.version, name, on) {
				allowed[name] = on
			}
		}
		if out := k.run(t, "--feature-gates="+joinPairs(allowed)); strings.Contains(out, "unrecognized") ||
			strings.Contains(out, "locked") {
			t.Errorf("%.1000s", out)
		}
	}
	for name, known := range knownGates() {
		if known.gone == k.version.Minor && known.lockedFrom == 0 &&
			!strings.Contains(k.run(t, "--feature-gates="+name+"=true"), "unrecognized") {
			t.Errorf("kubelet still has %s", name)
		}
	}
}

func (k realKubelet) testLabels(t *testing.T) {
	for _, key := range []string{
		"kubernetes.io/role", "node-role.kubernetes.io/a", "a.k8s.io/b", "a.kubelet.kubernetes.io/b", "notkubernetes.io/a",
	} {
		accepted := strings.Contains(k.run(t, "--node-labels="+key+"=x"), stopMessage)
		if err := checkLabel(key, "x"); accepted != (err == nil) {
			t.Errorf("kubelet accepts %s: %t, but the agent says %v", key, accepted, err)
		}
	}
}

func (k realKubelet) testRendered(t *testing.T) {
	input := func(cfg *config.NodeConfig) Input { return linuxInput(k.version.Minor, cfg) }
	joined := input(&config.NodeConfig{
		Node: config.Node{Labels: strs{"a": ""}, Taints: []string{"a:NoSchedule", "b=c:NoExecute"}},
	})
	joined.ClusterConfig = kubeadmConfig()
	joined.Paths.BootstrapKubeconfig = "/var/lib/kubelet/bootstrap-kubeconfig"
	inputs := []Input{
		input(withFlags(nil)),
		input(withFlags(aksEngineFlags())),
		input(withFlags(strs{
			"--register-with-taints": "", "--feature-gates": "", "--node-labels": "", "--eviction-hard": "",
		})),
		input(withFlags(strs{"--cloud-provider": "", "--cloud-config": "", "--azure-container-registry-config": ""})),
		joined,
	}
	if k.version.Minor == 24 || k.version.Minor == 34 {
		for _, flags := range cloudFlagCombinations("external") {
			inputs = append(inputs, input(withFlags(flags)))
		}
	}
	for _, in := range inputs {
		settings := render(t, in)
		k.mustAccept(t, append(settings.Args, configFlag(t, settings.ConfigFile))...)
	}
}

func (k realKubelet) testFatalLine(t *testing.T) {
	cfg := &config.NodeConfig{Kubelet: config.Kubelet{
		Flags:  strs{"--max-pods": "many", "--no-such-flag": "1", "--v": "2"},
		Config: object{"podsPerCore": "few", "imageGCHighThresholdPercent": 200, "address": "0.0.0.0"},
	}}
	file := func(field string) string {
		return configFlag(t, []byte("apiVersion: "+configAPIVersion+"\nkind: "+configKind+"\n"+field))
	}
	for _, c := range []struct{ arg, says, blamed string }{
		{"--max-pods=many", `invalid argument "many"`, "kubelet.flags.--max-pods"},
		{"--no-such-flag=1", "unknown flag", "kubelet.flags.--no-such-flag"},
		{file("podsPerCore: few"), "config.yaml", "kubelet.config.podsPerCore"},
		{file("imageGCHighThresholdPercent: 200"), "must be between 0 and 100", "kubelet.config.imageGCHighThresholdPercent"},
		{"--v=2", stopMessage, ""},
	} {
		output := k.output(t, c.arg)
		line, fatal := FatalLine(strings.Split(output, "\n"))
		if blamed := Blame(cfg, line).String(); !fatal || !strings.Contains(line, c.says) ||
			strings.Contains(line, "TypeMeta") || blamed != c.blamed {
			t.Errorf("%s: got %q (fatal: %t), blaming %q, from:\n%.1500s",
				c.arg, line, fatal, blamed, noise.ReplaceAllString(output, ""))
		}
	}
}
