//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/standin"
)

func assertPoolFailure(t *testing.T, result lab.Result, code int, says string) {
	t.Helper()
	if result.ExitCode != code || !strings.Contains(result.Stderr, says) {
		t.Errorf("want exit %d and %q, got %v", code, says, result)
	}
}

// serveTLSToNode returns the server's address, and the path on the node of the CA to trust for it.
func serveTLSToNode(t *testing.T, w worker, handler http.Handler) (address, ca string) {
	t.Helper()
	identity, err := standin.NewKeyVault(lab.HostIP)
	if err != nil {
		t.Fatal(err)
	}
	listener := w.cluster.Listen(t, lab.HostIP+":0")
	go func() { _ = http.Serve(identity.Listener(listener), handler) }()
	w.WriteFile(t, "/root/ca.crt", string(identity.CAPEM()))
	return listener.Addr().String(), "/root/ca.crt"
}

func TestPoolSettings(t *testing.T) {
	t.Parallel()
	w := newWorker(t, lab.NodeOptions{})
	w.Boot(t)
	imageConfig := w.ReadFile(t, "/etc/containerd/config.toml")

	t.Run("the example", func(t *testing.T) {
		// A run tries the mirror, so both hosts become the lab's.
		example := strings.NewReplacer("docker.io", "lab.invalid", "mirror.example.com", lab.HostIP+":1").
			Replace(workerExample(t, "worker-pool-settings.yaml"))
		w.applyAsPredicted(t, example)
		if node := w.cluster.WaitReady(t, w.Node); node.Status.Allocatable.Cpu().Cmp(*node.Status.Capacity.Cpu()) >= 0 {
			t.Errorf("no CPU is reserved: %v", node.Status.Allocatable)
		}
		got := w.Shell(t, `cat /proc/sys/net/core/somaxconn; rmdir /var/scratch
			containerd config dump | grep -o 'max_concurrent_downloads.*'`)
		if want := "16384\nmax_concurrent_downloads = 10\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		before := w.MainPID(t, "containerd")
		report := w.apply(t, example)
		if report.Changed || w.Exists(t, "/var/scratch") || w.MainPID(t, "containerd") != before {
			t.Errorf("a second run did something: %q", report.changes())
		}
	})

	t.Run("a pull goes to the mirror", func(t *testing.T) {
		var asked sync.Map
		mirror, ca := serveTLSToNode(t, w, http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
			if _, password, _ := request.BasicAuth(); password == w.secret {
				asked.Store(request.URL.Path, true)
			}
			reply.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
			reply.WriteHeader(http.StatusUnauthorized)
		}))
		// The import replaces the CRI plugin's whole table, as an image's drop-in would.
		w.apply(t, "{}")
		w.WriteFile(t, "/etc/containerd/conf.d/cri.toml", imageConfig)
		imageConfig = "version = 2\nimports = ['/etc/containerd/conf.d/*.toml']\n"
		w.WriteFile(t, "/etc/containerd/config.toml", imageConfig)
		w.apply(t, `containerd: {registries: {lab.invalid: {mirrors: ["https://`+mirror+`"]},
			"`+mirror+`": {ca: {file: `+ca+`}, username: u, password: {env: CLIENT_SECRET}}}}`)
		w.cluster.Apply(t, `{apiVersion: v1, kind: Pod, metadata: {name: pull-from-mirror}, spec: {nodeName: `+w.Name+`,
			automountServiceAccountToken: false, tolerations: [{operator: Exists}], 
			containers: [{name: a, image: "lab.invalid/mirrored:1"}, {name: b, image: "`+mirror+`/direct:1"}]}}`)
		defer w.cluster.Kubectl(t, "delete", "pod", "pull-from-mirror", "--force")
		for _, image := range []string{"mirrored", "direct"} {
			lab.Eventually(t, "containerd asks with its password for the image "+image, func() error {
				_, found := asked.Load("/v2/" + image + "/manifests/1")
				return errUnless(found)
			})
		}
	})

	t.Run("settings that containerd refuses", func(t *testing.T) {
		before := w.ReadFile(t, "/etc/containerd/config.toml")
		assertPoolFailure(t, w.try(t, "containerd: {config: {plugins: {cri: {max_concurrent_downloads: many}}}}"),
			75, "containerd refuses the merged config")
		if w.ReadFile(t, "/etc/containerd/config.toml") != before {
			t.Error("the refused config was written")
		}
		assertPoolFailure(t, w.try(t, "containerd: {config: {plugins: {cri: {containerd: {default_runtime_name: none}}}}}"),
			75, "no corresponding runtime")
	})

	t.Run("hooks that fail", func(t *testing.T) {
		assertPoolFailure(t, w.try(t, `hooks: [{name: a, command: [sh, -c, 'echo $SAY $TOKEN; exit 3'], env: {SAY: no},
			secretEnv: {TOKEN: {env: CLIENT_SECRET}}}]`),
			69, "exit status 3: no (secret)")
		assertPoolFailure(t, w.try(t, `hooks: [{name: a, command: [sleep, 600], timeout: 50ms}]`), 69, "killed after 50ms")
	})

	t.Run("Azure CNI on Azure Stack Hub", func(t *testing.T) {
		mac := strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(w.Run(t, "cat", "/sys/class/net/eth0/address")), ":", ""))
		stack := standin.NewStack(w.secret, standin.StackNIC{MAC: mac, Addresses: []string{w.IP, "10.240.0.77"}})
		address, ca := serveTLSToNode(t, w, stack)
		w.WriteFile(t, "/opt/cni/bin/10-azure.conflist", `{"name": "azure", "plugins": [{"type": "azure-vnet"}]}`)
		layer := fmt.Sprintf(`{network: {plugin: azure}, trustedCAs: [{file: %s}], cloudProvider: {environment: %q,
			config: {tenantId: adfs, aadClientId: %s, aadClientSecret: {env: CLIENT_SECRET}}}}`,
			ca, standin.StackEnvironment(address), standin.StackClientID)
		w.apply(t, layer, "--only", "azure-cni")
		calls := len(stack.Requests())
		got := w.ReadFile(t, "/etc/kubernetes/interfaces.json")
		if !strings.Contains(got, "10.240.0.77") || !strings.Contains(got, standin.StackPrefix) {
			t.Errorf("interfaces.json holds %s", got)
		}
		if w.apply(t, layer, "--only", "azure-cni").Changed || len(stack.Requests()) != calls {
			t.Error("a second run asked again")
		}
	})

	t.Run("host services", func(t *testing.T) {
		for _, unit := range []string{"rpcbind", "kubelet-monitor", "auditd"} {
			w.WriteFile(t, "/etc/systemd/system/"+unit+".service", idleUnit)
		}
		w.WriteFile(t, "/etc/systemd/system/auditd.service.d/as-packaged.conf", "[Unit]\nRefuseManualStop=yes\n")
		w.Shell(t, "useradd --expiredate 2099-01-01 azureuser; systemctl enable --now auditd")
		const layer = "host: {adminUser: azureuser, rpc: true, monitors: true, auditd: false}\nnetwork: {mtu: 1350}"
		w.apply(t, layer)
		got := w.Shell(t, `systemctl is-active rpcbind kubelet-monitor auditd; systemctl is-enabled auditd || true
			getent shadow azureuser | cut -d: -f8; cat /sys/class/net/eth0/mtu`)
		if want := "active\nactive\ninactive\ndisabled\n\n1350\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if report := w.apply(t, layer); report.Changed {
			t.Errorf("a second run made changes: %q", report.changes())
		}
		assertPoolFailure(t, w.try(t, "network: {plugin: flannel, waitTimeout: 50ms}"), 6, "flannel has written no config")
		w.WriteFile(t, "/etc/cni/net.d/99-flannel.conflist", `{"plugins": [{"type": "flannel"}]}`)
		w.apply(t, "network: {plugin: flannel}")
		// The node's /sys is a tmpfs of its own, which lacks the mount point.
		w.Shell(t, "mount -o remount,rw /sys; mkdir /sys/fs/bpf; mount -o remount,ro /sys")
		w.apply(t, "network: {plugin: cilium}", "--only", "bpf-mount")
		w.Run(t, "grep", " /sys/fs/bpf bpf ", "/proc/mounts")
		assertPoolFailure(t, w.try(t, "host: {gpu: true}", "--only", "gpu"), 84, "NVIDIA's driver")
	})

	if w.ReadFile(t, "/etc/containerd/config.toml") != imageConfig || len(w.filesWithSecret(t)) > 0 {
		t.Errorf("the image's containerd config is not back, or the password is still in %q", w.filesWithSecret(t))
	}
}

func TestPendingReboot(t *testing.T) {
	t.Parallel()
	w := newWorker(t, lab.NodeOptions{UpstreamUnit: true})
	w.Boot(t)
	const timer = "azure-node-agent-reboot.timer"
	// None of this run's inputs outlasts the boot: standard input, a variable, and a file in /run.
	const layer = `files: [{path: /etc/from-env, secret: {env: CLIENT_SECRET}},
  {path: /etc/from-run, content: {file: /run/given}}]
node: {labels: {resumed: "yes"}}
successMarker: /run/joined`
	w.Shell(t, "touch /var/run/reboot-required; echo given >/run/given")
	w.applyAsPredicted(t, layer)
	// As its unit does every ten seconds.
	w.Run(t, "systemctl", "start", "kubelet")
	report := w.apply(t, layer, "--skip", "journald")
	if w.Exists(t, "/var/lib/kubelet/pods") || w.Exists(t, "/run/joined") {
		t.Fatalf("kubelet was not held back: %+v", report)
	}
	w.Run(t, "systemctl", "is-active", timer)

	// The lab cannot follow a node that reboots itself, so the request is only recorded.
	w.WriteFile(t, "/run/systemd/system/reboot.target", "[Unit]\nAllowIsolate=yes\nWants=asked-to-reboot.service\n")
	w.WriteFile(t, "/run/systemd/system/asked-to-reboot.service", "[Service]\nExecStart=/bin/touch /run/asked-to-reboot\n")
	w.Shell(t, "rm /etc/from-env /etc/from-run; systemctl daemon-reload; systemctl start azure-node-agent-reboot.service")
	lab.Eventually(t, "the node asks to reboot", func() error { return errUnless(w.Exists(t, "/run/asked-to-reboot")) })

	w.Reboot(t)
	if node := w.cluster.WaitReady(t, w.Node); node.Labels["resumed"] != "yes" {
		t.Errorf("the labels are %v", node.Labels)
	}
	lab.Eventually(t, "the resumed run ends", func() error {
		return errUnless(w.MainPID(t, "azure-node-agent-resume") == "0")
	})
	report = w.savedReport(t)
	if report.Result != "succeeded" || !strings.Contains(fmt.Sprint(report), "left out by --skip") ||
		!w.Exists(t, "/run/joined") {
		t.Errorf("the resumed run: %+v", report)
	}
	if got := w.Shell(t, "cat /etc/from-run /etc/from-env"); got != "given\n"+w.secret {
		t.Errorf("the files hold %q", got)
	}
	left := w.Shell(t, `find /etc /var/lib/azure-node-agent -type f \( -path '*resume*' -o -name '*agent-reboot*' \)`)
	if left != "" {
		t.Errorf("left behind:\n%s", left)
	}
	holders := w.filesWithSecret(t)
	const revisions = "/var/lib/azure-node-agent/revisions.json"
	if !slices.Equal(holders, []string{"/etc/from-env", revisions, revisions + ".copy"}) {
		t.Errorf("the secret is in %q", holders)
	}

	w.Shell(t, "touch /var/run/reboot-required; echo given >/run/given")
	report = w.apply(t, layer, "--skip", "journald")
	if report.Changed || w.Exec(t, "systemctl", "is-active", timer).ExitCode == 0 {
		t.Errorf("a running node was to be rebooted: %q", report.changes())
	}
}

func errUnless(done bool) error {
	if !done {
		return errors.New("not yet")
	}
	return nil
}
