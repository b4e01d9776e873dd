//go:build linux

package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"azure-node-agent/test/lab"
)

// One node fails in each way in turn, and is then put right.
func TestWorkerFailuresNameTheirCause(t *testing.T) {
	t.Parallel()
	w := newWorker(t, lab.NodeOptions{})
	w.Boot(t)

	t.Run("a failing dry run writes nothing", func(t *testing.T) {
		w.assertUntouchedBy(t, "a failing dry run", func() {
			if result := w.try(t, "credentials: {clientKey: {file: /missing.key}}", "--dry-run"); result.ExitCode == 0 {
				t.Errorf("it succeeded: %v", result)
			}
		})
	})

	// The wait is far longer than the lab lets a command run, so only noticing the death can end it.
	t.Run("kubelet dies", func(t *testing.T) {
		w.assertFailure(t, "kubelet: {waitTimeout: 14m, flags: {--client-ca-file: /no-such.crt}}",
			34, "kubelet exited.*no-such.crt: no such file")
	})

	stranger := httptest.NewUnstartedServer(http.NotFoundHandler())
	if err := stranger.Listener.Close(); err != nil {
		t.Fatal(err)
	}
	stranger.Listener, stranger.Config.ErrorLog = w.cluster.Listen(t, lab.HostIP+":0"), log.New(io.Discard, "", 0)
	stranger.StartTLS()
	defer stranger.Close()
	outsider := w.cluster.ClientCertificate(t, "system:node:"+w.Name)

	for _, failure := range []struct {
		name, layer string
		code        int
		message     string
	}{
		{
			"DNS", "cluster: {apiServer: 'https://api.lab.invalid:6443'}",
			52, "(resolve|DNS).*api.lab.invalid|api.lab.invalid.*(resolve|DNS)",
		},
		{"TCP", "cluster: {apiServer: 'https://" + lab.HostIP + ":1'}", 51, "refused"},
		{"TLS", "cluster: {apiServer: '" + stranger.URL + "'}", 62, "certificate"},
		{
			"authorisation", fmt.Sprintf("credentials: {clientCert: %q, clientKey: %q}", outsider.Cert, outsider.Key),
			63, "(?i)forbid|403|not allow",
		},
	} {
		t.Run(failure.name, func(t *testing.T) {
			w.assertFailure(t, failure.layer+"\nkubelet: {waitTimeout: BRIEFLY}", failure.code, failure.message)
		})
	}

	t.Run("it recovers, with a serving certificate from the cluster", w.testServerTLSBootstrap)
	t.Run("a rotated certificate outlives the config's", w.testRotatedCertificate)
}

// assertFailure reads BRIEFLY in the layer as a short wait.
func (w worker) assertFailure(t *testing.T, layer string, code int, message string) {
	t.Helper()
	var (
		result   lab.Result
		asWanted bool
	)
	briefly(3*time.Second, func(timeout string) bool {
		result = w.try(t, strings.ReplaceAll(layer, "BRIEFLY", timeout))
		line := regexp.MustCompile(`(?m)^error: .*`).FindString(result.Stderr)
		t.Log(line)
		asWanted = result.ExitCode == code && strings.HasPrefix(line, "error: step kubelet: ") &&
			regexp.MustCompile(message).MatchString(line)
		return asWanted || result.ExitCode == 0 || !strings.Contains(layer, "BRIEFLY")
	})
	if !asWanted {
		t.Errorf("want exit %d and an error like %q, got %v", code, message, result)
	}
	if report := w.savedReport(t); report.Result != "failed" || report.ExitCode != code {
		t.Errorf("the saved report says %s, exit %d", report.Result, report.ExitCode)
	}
}

func (w worker) testServerTLSBootstrap(t *testing.T) {
	w.apply(t, "kubelet: {waitFor: ready, config: {serverTLSBootstrap: true}}")
	if w.Exists(t, "/etc/kubernetes/certs/kubeletserver.key") {
		t.Error("the agent's own serving key is still there")
	}
	var requests []string
	lab.Eventually(t, "kubelet to ask for a certificate", func() error {
		requests = strings.Fields(w.cluster.Kubectl(t, "get", "csr",
			"--field-selector=spec.signerName=kubernetes.io/kubelet-serving",
			`--output=jsonpath={.items[?(@.spec.username=="system:node:`+w.Name+`")].metadata.name}`))
		if len(requests) == 0 {
			return fmt.Errorf("no request from %s", w.Name)
		}
		return nil
	})
	w.cluster.Kubectl(t, append([]string{"certificate", "approve"}, requests...)...)
	w.testPod(t)

	block, _ := pem.Decode([]byte(w.ReadFile(t, "/var/lib/kubelet/pki/kubelet-server-current.pem")))
	cert, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(w.cluster.CA))
	if _, err := cert.Verify(x509.VerifyOptions{Roots: roots, DNSName: w.IP}); err != nil {
		t.Errorf("kubelet's serving certificate: %v", err)
	}
}
