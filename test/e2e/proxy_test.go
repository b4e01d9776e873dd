//go:build linux

package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"azure-node-agent/test/lab"
)

func TestProxyTrustAndRegistry(t *testing.T) {
	t.Parallel()
	w := newWorker(t, lab.NodeOptions{})
	w.Boot(t)
	t.Run("a pull uses the proxy and the credential provider", func(t *testing.T) { testPull(t, w) })
	t.Run("a hardened sysctl.conf is named", func(t *testing.T) { testSysctlConf(t, w) })
	t.Run("Debian's trust store", func(t *testing.T) {
		testTrustStore(t, w, "/usr/sbin/update-ca-certificates", "/etc/ssl/certs/ca-certificates.crt")
	})
	t.Run("RHEL's trust store", func(t *testing.T) {
		const tool, bundle = "/usr/sbin/update-ca-trust", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
		w.WriteFile(t, tool,
			"#!/bin/sh\n[ \"$*\" = extract ] && find /etc/pki/ca-trust/source/anchors -type f -exec cat {} + > "+bundle+"\n")
		w.Shell(t, "chmod +x "+tool+"; mkdir -p /etc/pki/ca-trust/source/anchors /etc/pki/ca-trust/extracted/pem")
		testTrustStore(t, w, tool, bundle)
	})
}

func testPull(t *testing.T, w worker) {
	t.Helper()
	// The proxy refuses everything, and the lab has no way out: the pull gets no further.
	var askedWith atomic.Value
	refuse := http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if r.Host != "lab.azurecr.io:443" {
			t.Errorf("the proxy was asked for %s", r.Host)
		}
		askedWith.Store(r.Header.Get("Proxy-Authorization"))
		out.WriteHeader(http.StatusForbidden)
	})
	proxy := &httptest.Server{Listener: w.cluster.Listen(t, lab.HostIP+":0"), Config: &http.Server{Handler: refuse}}
	proxy.Start()
	defer proxy.Close()

	const provider = "/var/lib/kubelet/credential-provider/acr-credential-provider"
	w.WriteFile(t, provider, `#!/bin/sh
echo "$* $(cat)" > /run/provider-call
echo '{"kind": "CredentialProviderResponse", "apiVersion": "credentialprovider.kubelet.k8s.io/v1",
  "cacheKeyType": "Registry"}'
`)
	w.Run(t, "chmod", "+x", provider)
	layer := fmt.Sprintf(`proxy: {http: %q, https: %[1]q}`, "http://user:"+w.secret+"%24@"+proxy.Listener.Addr().String())
	w.applyAsPredicted(t, layer)
	w.cluster.WaitReady(t, w.Node)
	if w.apply(t, layer).Changed {
		t.Error("a second run changed something")
	}
	w.assertNoSecretIn(t, "the units", w.Run(t, "systemctl", "show", "kubelet", "containerd"))
	environment := func(unit string) string { return w.ReadFile(t, "/proc/"+w.MainPID(t, unit)+"/environ") }
	if !strings.Contains(environment("kubelet"), w.secret) {
		t.Error("kubelet has no proxy")
	}

	pod := "acr-" + w.Name
	w.cluster.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s},
  spec: {nodeName: %s, hostNetwork: true,
  tolerations: [{operator: Exists}], containers: [{name: app, image: lab.azurecr.io/app}]}}`, pod, w.Name))
	lab.Eventually(t, "containerd's request", func() error {
		if askedWith.Load() != "Basic "+base64.StdEncoding.EncodeToString([]byte("user:"+w.secret+"$")) {
			return fmt.Errorf("the proxy has got %v", askedWith.Load())
		}
		return nil
	})
	call := w.ReadFile(t, "/run/provider-call")
	if !strings.HasPrefix(call, cloudAzureJSON+" ") || !strings.Contains(call, "lab.azurecr.io/app") {
		t.Errorf("kubelet called the provider with %s", call)
	}
	w.cluster.Kubectl(t, "delete", "pod", pod, "--force")

	w.apply(t, "")
	if strings.Contains(environment("kubelet")+environment("containerd"), w.secret) {
		t.Error("a service still has the proxy")
	}
}

func testTrustStore(t *testing.T, w worker, tool, bundle string) {
	t.Helper()
	first, second := lab.NewAuthority(t).CA, lab.NewAuthority(t).CA
	// The first run of each change is killed as it starts the tool, when the files are in place.
	change := func(layer string, trusted bool, flags ...string) {
		t.Helper()
		w.Shell(t, fmt.Sprintf(`mv %s %[1]s.real; printf '#!/bin/sh\nkill -9 $PPID\n' > %[1]s; chmod +x %[1]s`, tool))
		if result := w.try(t, layer, flags...); result.ExitCode == 0 {
			t.Fatalf("the tool did not run: %v", result)
		}
		w.Run(t, "mv", tool+".real", tool)
		w.apply(t, layer, flags...)
		held := w.ReadFile(t, bundle)
		if strings.Contains(held, first) != trusted || strings.Contains(held, second) != trusted {
			t.Errorf("want both CAs trusted: %t", trusted)
		}
		if report := w.apply(t, layer, flags...); report.Changed {
			t.Errorf("the next run changed %q", report.changes())
		}
	}
	pid := w.MainPID(t, "containerd")
	change(fmt.Sprintf("trustedCAs: [%q]", first+second), true)
	if w.MainPID(t, "containerd") == pid {
		t.Error("containerd was not restarted")
	}
	change("", false, "--only", "trusted-cas")
}
