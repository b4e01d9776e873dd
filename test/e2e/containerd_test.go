//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

const containerdConfig = "/etc/containerd/config.toml"

// undecidedConfig is the lab's, with no word on the cgroup driver.
func undecidedConfig(t *testing.T, w worker) string {
	t.Helper()
	return strings.Replace(w.ReadFile(t, containerdConfig), "SystemdCgroup = true", "", 1)
}

// assertChecks applies a layer, and looks for each "name result" among the run's checks.
func assertChecks(t *testing.T, w worker, layer string, want ...string) {
	t.Helper()
	result := w.try(t, layer, "--output", "json")
	var report struct {
		Checks []struct{ Name, Result, Reason string }
	}
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || result.ExitCode != 0 {
		t.Fatalf("agent run: %v: %v", err, result)
	}
	for _, check := range want {
		if !strings.Contains(fmt.Sprint(report.Checks), "{"+check) {
			t.Errorf("no %q among %v", check, report.Checks)
		}
	}
}

// mirrorLayer sends the lab's registry to a mirror. more is for the containerd section.
func mirrorLayer(mirror *lab.Registry, ca, more string) string {
	return fmt.Sprintf(`containerd: {%s registries: {lab.invalid: {mirrors: ["https://%s"]},
		%[2]q: {ca: %q, username: %q, password: %q}}}`, more, mirror.Address, ca, mirror.Username, mirror.Password)
}

func TestContainerdTwoWithItsConfigUnderAReadOnlyUsr(t *testing.T) {
	t.Parallel()
	w := newWorker(t, lab.NodeOptions{Containerd: "2.1", ReadOnlyUsr: true})
	mirror, imagesMirror := w.cluster.NewRegistry(t), w.cluster.NewRegistry(t)
	w.WriteFile(t, "/usr/share/containerd/image.crt", imagesMirror.CA)
	w.WriteFile(t, "/usr/share/containerd/config.toml", undecidedConfig(t, w)+fmt.Sprintf(`
		[plugins."io.containerd.grpc.v1.cri".registry]
		mirrors."old.lab.invalid".endpoint = ["https://%s"]
		configs.%[1]q = {tls.ca_file = "/usr/share/containerd/image.crt", auth = {username = %q, password = %q}}`,
		imagesMirror.Address, imagesMirror.Username, imagesMirror.Password))
	w.WriteFile(t, "/usr/lib/systemd/system/containerd.service.d/vendor.conf", `[Service]
		Environment=CONTAINERD_CONFIG=/usr/share/containerd/config.toml
		ExecStart=
		ExecStart=/usr/bin/containerd --config ${CONTAINERD_CONFIG}`)
	w.Run(t, "rm", containerdConfig)
	w.Boot(t)

	good := mirrorLayer(mirror, mirror.CA, "config: {plugins: {cri: {use_local_image_pull: true}}},")
	assertChecks(t, w, good, "runtime in-effect", "cgroup-driver in-effect", "containerd-config in-effect",
		"containerd-keys in-effect", "pod-sandbox in-effect", "registry-mirrors in-effect")
	if mirror.Requests() == 0 {
		t.Error("the check passed, and the mirror was never asked")
	}
	w.cluster.WaitReady(t, w.Node)
	for registry, server := range map[string]*lab.Registry{"lab.invalid": mirror, "old.lab.invalid": imagesMirror} {
		if got := w.cluster.RunImage(t, w.Node, registry+"/app:1", "cat "+lab.RegistryMark); got != server.Address {
			t.Errorf("the image of %s came from %q, not from %s", registry, got, server.Address)
		}
	}
	w.Shell(t, `grep -x 'cgroupDriver: systemd' /var/lib/kubelet/config.yaml
		find /sys/fs/cgroup -maxdepth 2 -name kubepods.slice | grep .`)

	written := w.ReadFile(t, containerdConfig)
	assertPoolFailure(t, w.try(t, mirrorLayer(mirror, mirror.CA, "sandboxImage: lab.invalid/missing:1,")),
		75, "no pod can start")
	assertPoolFailure(t, w.try(t, mirrorLayer(mirror, imagesMirror.CA, "")), 75, "cannot use the mirror")
	if w.ReadFile(t, containerdConfig) != written || w.apply(t, good).Changed {
		t.Error("the changes that failed were not rolled back")
	}
	left := w.Shell(t, "find /run/containerd -name config.json -exec grep -l azure-node-agent-check {} + || true")
	if left != "" {
		t.Errorf("the check left a sandbox behind: %s", left)
	}
}

func TestContainerdOneKeepsTheDriverOfItsPods(t *testing.T) {
	t.Parallel()
	w := newWorker(t, lab.NodeOptions{})
	image := undecidedConfig(t, w)
	w.WriteFile(t, containerdConfig, image)
	w.Boot(t)
	// This is how a version of the agent that had no default left such a node.
	w.apply(t, "kubelet: {config: {cgroupDriver: cgroupfs}}")
	w.cluster.WaitReady(t, w.Node)
	w.cluster.StartPod(t, w.Node, "sleep 600")
	if report := w.apply(t, "{}"); report.Changed || w.ReadFile(t, containerdConfig) != image {
		t.Errorf("a node with pods was changed: %q", report.changes())
	}

	mirror := w.cluster.NewRegistry(t)
	assertChecks(t, w, mirrorLayer(mirror, mirror.CA, "sandboxImage: lab.invalid/pause:1,"),
		"cgroup-driver in-effect", "pod-sandbox in-effect", "registry-mirrors in-effect")
	if !slices.Contains(mirror.Paths(), "/v2/pause/manifests/1") {
		t.Errorf("the sandbox's image did not come from the mirror, which served %q", mirror.Paths())
	}
	const closed = lab.HostIP + ":1"
	assertChecks(t, w, `containerd: {registries: {lab.invalid: {mirrors: ["https://`+closed+`"]}}}`,
		"registry-mirrors unchecked")
	assertPoolFailure(t, w.try(t, `containerd: {sandboxImage: "`+closed+`/pause:1"}`), 75, "no pod can start")
	assertPoolFailure(t, w.try(t, "containerd: {config: {plugins: {cri: {systemd_cgroup: true}}}}"),
		75, "`systemd_cgroup` only works for runtime")
}
