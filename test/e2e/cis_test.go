//go:build linux

package e2e

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"azure-node-agent/test/must"
)

// cisExceptions are the node checks of the CIS Kubernetes Benchmark 1.12 that a default worker does not pass.
// docs/reference/kubelet.md lists them too. Checks 4.1.3, 4.1.4 and 4.3.1 are of kube-proxy, which is not the agent's.
var cisExceptions = map[string]string{
	"4.2.7":  "the node's name must be the VM's, whatever the image has made of the host name",
	"4.2.13": "no limit on a pod's processes suits every workload",
	"4.2.14": "a seccomp profile for every pod breaks some that run today",
}

// runningKubelet is the part of /configz that the checks read. Kubelet's flags and defaults are merged into it.
type runningKubelet struct {
	Authentication struct {
		Anonymous struct{ Enabled *bool }
		X509      struct{ ClientCAFile string }
	}
	Authorization                  struct{ Mode string }
	ReadOnlyPort                   int
	StreamingConnectionIdleTimeout string
	MakeIPTablesUtilChains         bool
	EventRecordQPS                 *int
	TLSCertFile, TLSPrivateKeyFile string
	TLSCipherSuites                []string
	RotateCertificates             bool
	FeatureGates                   map[string]bool
	PodPidsLimit                   int
	SeccompDefault                 bool
}

// assertMeetsCIS asks the running kubelet and systemd, not the agent, which settings and files count.
func (w worker) assertMeetsCIS(t *testing.T) {
	var answer struct{ KubeletConfig runningKubelet }
	configz := w.cluster.Kubectl(t, "get", "--raw", "/api/v1/nodes/"+w.Name+"/proxy/configz")
	must.Succeed(t, json.Unmarshal([]byte(configz), &answer))
	kubelet, flags := answer.KubeletConfig, map[string]string{}
	for _, arg := range w.kubeletArgs(t) {
		name, value, _ := strings.Cut(arg, "=")
		flags[name] = value
	}
	all := func(format, want string, paths ...string) bool {
		lines := strings.Fields(w.Run(t, append([]string{"stat", "--dereference", "--format=" + format}, paths...)...))
		return !slices.ContainsFunc(lines, func(line string) bool { return line != want })
	}
	units := strings.Fields(w.Run(t, "systemctl", "show", "--value", "--property=FragmentPath,DropInPaths", "kubelet"))
	ca, anonymous := kubelet.Authentication.X509.ClientCAFile, kubelet.Authentication.Anonymous.Enabled
	rotatesServing, gateIsSet := kubelet.FeatureGates["RotateKubeletServerCertificate"]
	strong := regexp.MustCompile(`^TLS_ECDHE_(ECDSA|RSA)_WITH_(AES_128_GCM_SHA256|AES_256_GCM_SHA384|CHACHA20_POLY1305)$`)
	isWeak := func(suite string) bool { return !strong.MatchString(suite) }

	for check, passes := range map[string]bool{
		"4.1.1":  all("%a", "600", units...),
		"4.1.2":  all("%U:%G", "root:root", units...),
		"4.1.5":  all("%a", "600", flags["--kubeconfig"]),
		"4.1.6":  all("%U:%G", "root:root", flags["--kubeconfig"]),
		"4.1.7":  all("%a", "644", ca),
		"4.1.8":  all("%U:%G", "root:root", ca),
		"4.1.9":  all("%a", "600", flags["--config"]),
		"4.1.10": all("%U:%G", "root:root", flags["--config"]),
		"4.2.1":  anonymous != nil && !*anonymous,
		"4.2.2":  kubelet.Authorization.Mode == "Webhook",
		"4.2.3":  ca != "",
		"4.2.4":  kubelet.ReadOnlyPort == 0,
		"4.2.5":  kubelet.StreamingConnectionIdleTimeout != "0s",
		"4.2.6":  kubelet.MakeIPTablesUtilChains,
		"4.2.7":  flags["--hostname-override"] == "",
		"4.2.8":  kubelet.EventRecordQPS != nil && *kubelet.EventRecordQPS >= 0,
		"4.2.9":  kubelet.TLSCertFile != "" && kubelet.TLSPrivateKeyFile != "",
		"4.2.10": kubelet.RotateCertificates,
		"4.2.11": rotatesServing || !gateIsSet,
		"4.2.12": len(kubelet.TLSCipherSuites) > 0 && !slices.ContainsFunc(kubelet.TLSCipherSuites, isWeak),
		"4.2.13": kubelet.PodPidsLimit > 0,
		"4.2.14": kubelet.SeccompDefault,
	} {
		if reason, excepted := cisExceptions[check]; passes && excepted {
			t.Errorf("CIS %s passes, but is listed as an exception: %s", check, reason)
		} else if !passes && !excepted {
			t.Errorf("CIS %s fails", check)
		}
	}
}
