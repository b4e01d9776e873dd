//go:build linux

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

// Two members have a quorum only while each accepts the other, so an upgrade that parts them cannot pass.
func TestNodesCannotReadEtcdAfterAnUpgrade(t *testing.T) {
	t.Parallel()
	const released, steps = "/root/released-agent", "--only=control-plane-keys,etcd,aggregation"
	network, ca := lab.NewNetwork(t), lab.NewAuthority(t)
	var members []member
	for i := range 2 {
		m := newMember(t, network, authorities{ca, ca}, fmt.Sprint("cp-", i))
		m.layer(t, "10-two", strings.Replace(workerExample(t, "control-plane-three.yaml"), "- {name: cp-2", "# ", 1))
		m.layer(t, "20-no-etcd-ca", "files: []\ncontrolPlane: {etcd: {ca: null}}")
		m.CopyFile(t, lab.ReleasedAgent(t), released)
		m.Run(t, "chmod", "+x", released)
		members = append(members, m)
	}
	for _, m := range members {
		m.Run(t, "systemd-run", "--unit=provision", "sh", "-c",
			released+" run "+steps+" && touch /run/succeeded; touch /run/ended")
	}
	for _, m := range members {
		if m.Shell(t, "until [ -e /run/ended ]; do sleep 0.1; done"); !m.Exists(t, "/run/succeeded") {
			t.Fatalf("%s:\n%s", m.Name, m.Journal(t, "provision"))
		}
	}
	first := members[0]
	first.etcdctl(t, "put", "k", "v")

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ca.CA))
	// openPorts lists those that answer the holder of a certificate with what etcd knows.
	openPorts := func(m member, holder lab.KeyPair) (ports string) {
		pair := must.Value(tls.X509KeyPair([]byte(holder.Cert), []byte(holder.Key)))
		client := &http.Client{Timeout: time.Minute, Transport: &http.Transport{
			DialContext: network.Dial, DisableKeepAlives: true, TLSClientConfig: &tls.Config{
				RootCAs:              roots,
				GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil },
			},
		}}
		for _, ask := range []struct{ port, method, path, body, answer string }{
			{":2379", http.MethodPost, "/v3/kv/range", `{"key": "aw=="}`, `"value":"dg=="`},
			{":2380", http.MethodGet, "/members", "", "cp-1"},
		} {
			request := must.Value(http.NewRequest(ask.method, "https://"+m.IP+ask.port+ask.path, strings.NewReader(ask.body)))
			if response, err := client.Do(request); err == nil {
				body, _ := io.ReadAll(response.Body)
				if _ = response.Body.Close(); strings.Contains(string(body), ask.answer) {
					ports += ask.port
				}
			}
		}
		return ports
	}
	node := ca.NodeCertificate(t, "worker")
	if got := openPorts(first, node); got != ":2379:2380" {
		t.Fatalf("before the upgrade a node reads %q, so this test would prove nothing", got)
	}

	t.Run("an etcd that takes no list of peers is left running", func(t *testing.T) {
		first.WriteFile(t, "/opt/old-etcd", "#!/bin/sh\necho etcd Version: 3.4.23\n")
		first.Run(t, "chmod", "+x", "/opt/old-etcd")
		before := first.MainPID(t, "etcd")
		result := first.try(t, "controlPlane: {etcd: {path: /opt/old-etcd}}", steps, "--dry-run")
		if assertPoolFailure(t, result, 15, "etcd 3.4.23 cannot tell"); first.MainPID(t, "etcd") != before {
			t.Error("etcd was restarted")
		}
	})

	for _, m := range members {
		m.apply(t, "", steps)
		if got := openPorts(m, node); got != "" {
			t.Errorf("a node reads %s%s", m.Name, got)
		}
		own := lab.KeyPair{Cert: m.ReadFile(t, certDir+"etcdclient.crt"), Key: m.ReadFile(t, certDir+"etcdclient.key")}
		if got := openPorts(m, own); got != ":2379" {
			t.Errorf("%s's client certificate reads %q", m.Name, got)
		}
		m.etcdctl(t, "put", "from", m.Name)
		if changes := m.apply(t, "", steps).changes(); len(changes) > 0 {
			t.Errorf("a second run on %s changed %q", m.Name, changes)
		}
	}

	t.Run("a new client certificate takes the old one's place", func(t *testing.T) {
		old := lab.KeyPair{Cert: first.ReadFile(t, certDir+"etcdclient.crt"),
			Key: first.ReadFile(t, certDir+"etcdclient.key")}
		renewed := ca.ClientCertificate(t, "etcd-client")
		first.WriteFile(t, lab.ConfigDir+"/etcd-client.crt", renewed.Cert)
		first.WriteFile(t, lab.ConfigDir+"/etcd-client.key", renewed.Key)
		first.apply(t, "", steps)
		if before, after := openPorts(first, old), openPorts(first, renewed); before != "" || after != ":2379" {
			t.Errorf("the old one reads %q and the new one %q", before, after)
		}
	})
}
