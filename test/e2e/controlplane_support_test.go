//go:build linux

package e2e

import (
	"crypto/x509/pkix"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"azure-node-agent/test/lab"
)

const certDir = "/etc/kubernetes/certs/"

// member is a running node with etcd 3.5, examples/control-plane.yaml and the keys that it names.
type member struct{ *lab.Node }

type authorities struct{ cluster, etcd lab.Authority }

func newMember(t *testing.T, network *lab.Network, cas authorities, name string) member {
	t.Helper()
	node := network.NewAgentNode(t, lab.NodeOptions{Name: name, Image: lab.Debian13, ReadOnlyUsr: true})
	node.Boot(t)
	apiServer := pkix.Name{CommonName: "kube-apiserver", Organization: []string{"system:masters"}}
	node.CopyFile(t, lab.RepoPath(t, "examples/control-plane.yaml"), lab.ConfigDir+"/config.yaml")
	for file, pair := range map[string]lab.KeyPair{
		"ca":          {Cert: cas.cluster.CA, Key: cas.cluster.CAKey},
		"client":      cas.cluster.NodeCertificate(t, name),
		"admin":       cas.cluster.ClientCertificate(t, "admin", "system:masters"),
		"apiserver":   cas.cluster.ServerCertificate(t, apiServer, node.IP),
		"etcd":        cas.etcd.ServerCertificate(t, pkix.Name{CommonName: name}, node.IP),
		"etcd-client": cas.etcd.ClientCertificate(t, "etcd-client"),
	} {
		node.WriteFile(t, lab.ConfigDir+"/"+file+".crt", pair.Cert)
		node.WriteFile(t, lab.ConfigDir+"/"+file+".key", pair.Key)
	}
	node.WriteFile(t, lab.ConfigDir+"/etcd-ca.crt", cas.etcd.CA)
	return member{node}
}

// layer adds a config file beside the keys, where its relative paths find them.
func (m member) layer(t *testing.T, name, content string) {
	t.Helper()
	m.WriteFile(t, lab.ConfigDir+"/config.d/"+name+".yaml", strings.ReplaceAll(content, "{file: ", "{file: ../"))
}

// try runs the agent with one more layer.
func (m member) try(t *testing.T, layer string, flags ...string) lab.Result {
	t.Helper()
	args := []string{"agent", "run", "--config", lab.ConfigDir + "/config.yaml", "--config", lab.ConfigDir + "/config.d"}
	if layer != "" {
		args = append(args, "--config", "-")
	}
	result := m.ExecInput(t, layer, append(args, flags...)...)
	if strings.Contains(result.String(), "PRIVATE KEY") {
		t.Errorf("a key is in the agent's output:\n%v", result)
	}
	return result
}

func (m member) apply(t *testing.T, layer string, flags ...string) workerReport {
	t.Helper()
	result := m.try(t, layer, append(flags, "--output", "json")...)
	if result.ExitCode != 0 {
		t.Fatalf("agent run on %s: %v", m.Name, result)
	}
	return parseWorkerReport(t, result.Stdout)
}

func (m member) assertSettled(t *testing.T) {
	t.Helper()
	if changes := m.apply(t, "").changes(); len(changes) > 0 {
		t.Errorf("a second run on %s changed %q", m.Name, changes)
	}
}

// assertFails reads BRIEFLY in the layer as a short wait.
func (m member) assertFails(t *testing.T, layer string, code int, cause string) {
	t.Helper()
	var result lab.Result
	asWanted := func() bool { return result.ExitCode == code && strings.Contains(result.Stderr, cause) }
	briefly(time.Second, func(timeout string) bool {
		result = m.try(t, strings.ReplaceAll(layer, "BRIEFLY", timeout))
		return asWanted() || result.ExitCode == 0 || !strings.Contains(layer, "BRIEFLY")
	})
	if !asWanted() {
		t.Errorf("want exit %d and %q, got %v", code, cause, result)
	}
}

func (m member) etcdctl(t *testing.T, args ...string) string {
	t.Helper()
	return m.Run(t, append([]string{"etcdctl", "--command-timeout=60s", "--dial-timeout=60s",
		"--endpoints=https://127.0.0.1:2379", "--cacert=" + certDir + "etcd-ca.crt",
		"--cert=" + certDir + "etcdclient.crt", "--key=" + certDir + "etcdclient.key"}, args...)...)
}

type etcdMembers struct {
	Header struct {
		ClusterID uint64 `json:"cluster_id"`
	}
	Members []struct {
		ID       uint64
		Name     string
		PeerURLs []string
	}
}

func (m member) etcdMembers(t *testing.T) (list etcdMembers) {
	t.Helper()
	if err := json.Unmarshal([]byte(m.etcdctl(t, "member", "list", "--write-out=json")), &list); err != nil {
		t.Fatal(err)
	}
	return list
}

func (m member) proxyCertificates(t *testing.T) string {
	t.Helper()
	return m.Run(t, "cat", certDir+"proxy-ca.crt", certDir+"proxy.crt", certDir+"proxy.key")
}

// layOutAsAKSEngine gives the node a unit that starts only with a quorum, and a script that writes its flags.
func (m member) layOutAsAKSEngine(t *testing.T, index, initialCluster string) {
	t.Helper()
	m.WriteFile(t, "/etc/systemd/system/etcd.service", `[Service]
Type=notify
User=etcd
EnvironmentFile=-/etc/default/etcd
ExecStart=/usr/bin/etcd $DAEMON_ARGS
Restart=always
[Install]
WantedBy=multi-user.target
`)
	flags := strings.NewReplacer("NAME", m.Name, "IP", m.IP, "INDEX", index, "CERTS/", certDir,
		"CLUSTER", initialCluster, "\n", " ").Replace(
		`--name NAME --data-dir /var/lib/etcddisk --initial-cluster CLUSTER --initial-cluster-token k8s-etcd-cluster
--listen-peer-urls https://IP:2380 --initial-advertise-peer-urls https://IP:2380 --peer-client-cert-auth
--peer-trusted-ca-file CERTS/etcd-ca.crt --peer-cert-file CERTS/etcdpeerINDEX.crt
--peer-key-file CERTS/etcdpeerINDEX.key
--listen-client-urls https://IP:2379,https://127.0.0.1:2379 --advertise-client-urls https://IP:2379 --client-cert-auth
--trusted-ca-file CERTS/etcd-ca.crt --cert-file CERTS/etcdserver.crt --key-file CERTS/etcdserver.key`)
	m.WriteFile(t, "/opt/azure/containers/setup-etcd.sh",
		"#!/bin/sh\necho DAEMON_ARGS="+flags+" >/etc/default/etcd\n#EOF\n")
	m.WriteFile(t, "/opt/azure/containers/mountetcd.sh",
		"#!/bin/sh\ntest ! -e /run/no-disk || { echo no disk at LUN 0; exit 1; }\n#EOF\n")
	m.Shell(t, "chmod 744 /opt/azure/containers/*.sh && chmod 644 /etc/systemd/system/etcd.service")
	m.layer(t, "30-unmanaged", "controlPlane: {etcd: {unmanaged: true}}")
}
