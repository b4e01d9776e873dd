//go:build linux

package e2e

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"azure-node-agent/test/lab"
)

func (w worker) testRestartPolicy(t *testing.T) {
	for property, want := range map[string]string{
		"Restart": "always", "RestartUSec": "2s", "StartLimitIntervalUSec": "0",
		"Wants": "containerd.service", "After": "containerd.service",
	} {
		got := w.Run(t, "systemctl", "show", "--value", "--property", property, "kubelet")
		if !slices.Contains(strings.Fields(got), want) {
			t.Errorf("%s is %q, want %s", property, got, want)
		}
	}
}

func (w worker) testReplacedBinary(t *testing.T) {
	const binary = "/usr/local/bin/kubelet"
	w.apply(t, "{}")
	pid := w.MainPID(t, "kubelet")
	w.Shell(t, fmt.Sprintf("cp %s %[1]s.new; mv %[1]s.new %[1]s", binary))
	for _, flags := range [][]string{{"--dry-run"}, nil} {
		if got := w.apply(t, "{}", flags...).changes(); !slices.Equal(got, []string{"kubelet restart service kubelet"}) {
			t.Errorf("a run with %q gave %q", flags, got)
		}
	}
	if w.MainPID(t, "kubelet") == pid {
		t.Error("the old binary still runs")
	}
	w.testSecondRun(t)
}

// Go sends no request for loopback through a proxy, so kubelet answers at the node's address.
func (w worker) testHealthCheckIsDirect(t *testing.T) {
	const deadProxy = "http://" + lab.HostIP + ":1"
	result := w.ExecInput(t, "kubelet: {waitTimeout: 1m, flags: {--healthz-bind-address: "+w.IP+"}}",
		"env", "HTTP_PROXY="+deadProxy, "HTTPS_PROXY="+deadProxy, "agent", "run",
		"--config", lab.ConfigDir+"/config.yaml", "--config", lab.ConfigDir+"/config.d", "--config", "-")
	if result.ExitCode != 0 {
		t.Error(result)
	}
}

// Kubelet really rotates. Time then passes by giving the config the same certificate with an earlier end.
func (w worker) testRotatedCertificate(t *testing.T) {
	keys := w.cluster.NodeCertificate(t, w.Name)
	ending := func(end time.Time) (layer, rotated string) {
		cert := w.cluster.SignAgain(t, keys.Cert+keys.Key, end)
		block, _ := pem.Decode([]byte(cert))
		const format = "credentials: {clientCert: %q, clientKey: %q}\nkubelet: {config: {rotateCertificates: true}}"
		return fmt.Sprintf(format, cert, keys.Key),
			fmt.Sprintf("/var/lib/kubelet/pki/%.6x/kubelet-client-current.pem", sha256.Sum256(block.Bytes))
	}
	aging, first := ending(time.Now().Add(time.Hour))
	w.apply(t, aging)
	lab.Eventually(t, "kubelet to rotate", func() error {
		return errUnless(w.Exists(t, first) &&
			leafOf(t, w.ReadFile(t, first)).NotAfter.After(time.Now().Add(2*time.Hour)))
	})

	expired, rotated := ending(time.Now().Add(-time.Minute))
	if result := w.try(t, expired, "--dry-run"); result.ExitCode != 60 {
		t.Errorf("with no rotated certificate: %v", result)
	}
	w.WriteFile(t, rotated, w.ReadFile(t, first))
	w.WriteFile(t, lab.ConfigDir+"/config.d/50-expired.yaml", expired)
	result := w.Exec(t, "agent", "run")
	if result.ExitCode != 0 || !strings.Contains(result.Stderr, "kubelet has rotated to its own") {
		t.Fatal(result)
	}
	if got := w.cluster.RunPod(t, w.Node, "echo alive"); got != "alive\n" {
		t.Errorf("the pod printed %q", got)
	}
	doctorFinds(t, w.Node, "", 0, "")
	if status := w.Run(t, "agent", "status", "--verbose"); !strings.Contains(status, rotated) ||
		strings.Contains(status, first) {
		t.Errorf("want only %s in:\n%s", rotated, status)
	}
}

func leafOf(t *testing.T, certAndKey string) *x509.Certificate {
	t.Helper()
	pair, err := tls.X509KeyPair([]byte(certAndKey), []byte(certAndKey))
	if err != nil {
		t.Fatal(err)
	}
	return pair.Leaf
}
