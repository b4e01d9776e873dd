package kubeletconfig

import (
	"strings"
	"testing"

	"azure-node-agent/agent/config"
)

// The lines of early exits come from real kubelets in TestRealKubelets.
func TestFatalLine(t *testing.T) {
	const (
		info    = `I1225 13:27:01.000001     412 server.go:529] "Kubelet version" kubeletVersion="v1.34.3"` + "\n"
		passing = `E1225 13:27:01.000002     412 kubelet.go:2451] "Skipping pod synchronization" err="PLEG is not healthy"` +
			"\n"
		exited = "\nkubelet.service: Main process exited, code=exited, status=1/FAILURE"
	)
	for _, c := range []struct {
		log, want string
		fatal     bool
	}{
		{info + passing +
			`E1225 13:27:01.000003     412 kubelet.go:1691] "Failed to start ContainerManager" err="cgroup [\"a\"] is missing"` +
			"\n" + passing + exited,
			`Failed to start ContainerManager: cgroup ["a"] is missing`, true},
		{"E1225 13:27:01.000003     412 run.go:72] \"command failed\" err=<\n\tswap is on:\n\t/swapfile\n >" + exited,
			"swap is on: /swapfile", true},
		{"F1225 13:27:01.000003     412 server.go:274] no runtime\ngoroutine 1 [running]:", "no runtime", true},
		{`{"ts":1,"msg":"Starting","v":0,"err":"x"}` + "\n" + `{"ts":2,"msg":"command failed","err":"no runtime"}`,
			"no runtime", true},
		{info + "panic: nil map\n\ngoroutine 1 [running]:", "panic: nil map", true},
		{"kubelet.service: Failed at step EXEC spawning /usr/bin/kubelet: Permission denied" + exited,
			"Failed at step EXEC spawning /usr/bin/kubelet: Permission denied", true},
		{"Error: " + strings.Repeat("é", 1000), strings.Repeat("é", maxLogLine/2) + "...", true},
		{info + passing + info + exited, "Skipping pod synchronization: PLEG is not healthy", false},
		{info + exited, "", false},
	} {
		if got, fatal := FatalLine(strings.Split(c.log, "\n")); got != c.want || fatal != c.fatal {
			t.Errorf("got %q (fatal: %t), want %q from:\n%s", got, fatal, c.want, c.log)
		}
	}
}

func TestBlame(t *testing.T) {
	cfg := &config.NodeConfig{Kubelet: config.Kubelet{
		Flags:  strs{"--max": "1", "--cgroup-root": "/pods", "--fail-swap-on": "true", "--cpu-manager-policy": "fast"},
		Config: object{"maxPods": 1, "volumePluginDir": "/plugins"},
	}}
	for line, want := range map[string]string{
		"invalid configuration: MaxPods (--max-pods) must not be negative": "kubelet.config.maxPods",
		"swap is on: disable it or set --fail-swap-on flag to false":       "kubelet.flags.--fail-swap-on",
		`unknown policy: "fast"`:              "kubelet.flags.--cpu-manager-policy",
		"mkdir /plugins: read-only":           "kubelet.config.volumePluginDir",
		"it is true that 1 thing failed fast": "",
	} {
		if got := Blame(cfg, line).String(); got != want {
			t.Errorf("%s: blamed %q, want %q", line, got, want)
		}
	}
}

func TestUnmanagedKubeletIsOnlyWarnedAbout(t *testing.T) {
	cfg := withFlags(strs{
		"--no-such-flag": "1", "--kubeconfig": "/etc/other", "--register-with-taints": "bad", "--healthz-port": "9",
	})
	cfg.Kubelet.Unmanaged = true
	in := linuxInput(16, cfg)
	if found := Validate(cfg, &in.Version, false); len(found.Errors()) > 0 || len(found.Warnings()) < 4 {
		t.Errorf("got %v", found)
	}
	if url := render(t, in).HealthzURL; url != "http://127.0.0.1:9/healthz" {
		t.Errorf("the health check is at %s", url)
	}
}

func TestStandaloneKubeletAsksNoAPIServer(t *testing.T) {
	in := linuxInput(34, withFlags(nil))
	in.Paths.Kubeconfig = ""
	file := string(render(t, in).ConfigFile)
	for _, want := range []string{
		"anonymous:\n    enabled: false", "webhook:\n    enabled: false",
		"clientCAFile: /etc", "mode: AlwaysAllow", `address: "127.0.0.1"`,
	} {
		if !strings.Contains(file, want) {
			t.Errorf("no %q in:\n%s", want, file)
		}
	}
}
