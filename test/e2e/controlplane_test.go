//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"azure-node-agent/test/lab"
)

func TestControlPlaneServesAWorker(t *testing.T) {
	t.Parallel()
	network := lab.NewNetwork(t)
	// With one CA for both, the API server must get into an etcd that trusts single certificates.
	ca := lab.NewAuthority(t)
	cas := authorities{ca, ca}
	first := newMember(t, network, cas, "cp-0")
	server := "https://" + first.IP + ":6443"
	first.ImportImage(t, "registry.example.com/kube-apiserver:v1.34.3",
		map[string]string{"/usr/local/bin/kube-apiserver": lab.KubernetesBinary(t, lab.KubernetesVersion, "kube-apiserver")})
	first.Run(t, "useradd", "--create-home", "--home-dir", "/srv/azureuser", "azureuser")
	for _, unit := range []string{"kms", "label-nodes"} {
		first.WriteFile(t, "/etc/systemd/system/"+unit+".service", idleUnit)
	}
	first.WriteFile(t, "/etc/kubernetes/addons/azure-policy-deployment.yaml", "id: <resourceId>\n")
	first.layer(t, "10-test", `host: {adminUser: azureuser}
kubelet: {waitFor: ready}
controlPlane: {admin: {server: "`+server+`"}, kmsService: kms, services: [label-nodes], addons: {azurePolicy: true}}`)

	predicted := first.apply(t, "", "--dry-run").changes()
	if first.Exists(t, "/var/lib/etcddisk") || first.Exists(t, certDir) {
		t.Error("a dry run wrote to the node")
	}
	made := slices.DeleteFunc(first.apply(t, "").changes(), func(change string) bool {
		// Only a running etcd can say whether this is needed.
		return strings.Contains(change, "share the proxy certificates")
	})
	if diff := cmp.Diff(predicted, made); diff != "" {
		t.Errorf("(-predicted +made):\n%s", diff)
	}
	first.assertSettled(t)
	first.Run(t, "systemctl", "is-active", "kms")
	first.Run(t, "systemctl", "is-active", "label-nodes")

	const wantModes = `600 root:root ca.key
600 root:root apiserver.key
600 root:root etcdclient.key
600 root:root proxy.key
600 etcd:etcd etcdserver.key
600 etcd:etcd etcdpeer0.key
644 root:root etcdpeer0.crt
700 etcd:etcd /var/lib/etcddisk
700 azureuser:azureuser /srv/azureuser/.kube
600 azureuser:azureuser /srv/azureuser/.kube/config
`
	modes := first.Shell(t, "cd "+certDir+"; echo '"+wantModes+"' | cut -d' ' -f3 | xargs stat -c '%a %U:%G %n'")
	if diff := cmp.Diff(wantModes, modes); diff != "" {
		t.Errorf("modes and owners (-want +got):\n%s", diff)
	}

	kubeconfig := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(kubeconfig, []byte(first.ReadFile(t, "/srv/azureuser/.kube/config")), 0o600); err != nil {
		t.Fatal(err)
	}
	api := network.Connect(t, kubeconfig)
	api.Kubectl(t, "label", "node", first.Name, "node-role.kubernetes.io/control-plane-")
	first.apply(t, "")
	got := api.Kubectl(t, "get", "nodes", "--output=name",
		"--selector=node-role.kubernetes.io/control-plane,kubernetes.azure.com/role=master")
	if got != "node/cp-0\n" {
		t.Errorf("nodes with the role labels: %q", got)
	}
	got = api.Kubectl(t, "get", "namespaces", "--output=name", "--selector=control-plane=controller-manager")
	if got != "namespace/kube-system\n" {
		t.Errorf("namespaces exempt from Azure Policy: %q", got)
	}

	worker := (&lab.Cluster{Network: network, Authority: cas.cluster}).NewWorker(t, lab.NodeOptions{})
	worker.WriteFile(t, lab.ConfigDir+"/config.d/50-test.yaml",
		"cluster: {apiServer: '"+server+"'}\nkubelet: {waitFor: ready}")
	worker.Boot(t)
	worker.Run(t, "agent", "run")
	// The example has no controller manager to make it.
	api.Kubectl(t, "create", "serviceaccount", "default")
	if got := api.RunPod(t, worker, "echo hello"); got != "hello\n" {
		t.Errorf("the pod printed %q", got)
	}
	worker.Stop(t)

	t.Run("an API server that cannot start is exit 30, with its last words", func(t *testing.T) {
		broken := strings.Replace(workerExample(t, "control-plane.yaml"), "--allow-privileged", "--allow-everything", 1)
		first.WriteFile(t, lab.ConfigDir+"/config.yaml", broken)
		first.apply(t, "controlPlane: {skipAPIWait: true}")
		first.Shell(t, "kill -KILL $(pidof kube-apiserver) || true")
		lab.Eventually(t, "the new pod to fail", func() error {
			result := first.Exec(t, "sh", "-c", "grep -q 'unknown flag' /var/log/containers/kube-apiserver-*")
			if result.ExitCode != 0 {
				return fmt.Errorf("%v", result)
			}
			return nil
		})
		first.assertFails(t, "controlPlane: {timeout: BRIEFLY}", 30, "unknown flag: --allow-everything")
	})
}

func TestThreeControlPlanesShareOneEtcd(t *testing.T) {
	t.Parallel()
	network := lab.NewNetwork(t)
	cas := authorities{lab.NewAuthority(t), lab.NewAuthority(t)}
	var members []member
	var peers []string
	for i := range 3 {
		m := newMember(t, network, cas, fmt.Sprint("cp-", i))
		m.layer(t, "10-three", workerExample(t, "control-plane-three.yaml"))
		m.layer(t, "20-no-api", "files: []\ncontrolPlane: {skipAPIWait: true}")
		members, peers = append(members, m), append(peers, m.Name+"=https://"+m.IP+":2380")
	}
	// With two of these, no quorum forms unless their blocking starts overlap with another member's.
	members[1].layOutAsAKSEngine(t, "1", strings.Join(peers, ","))
	members[2].layOutAsAKSEngine(t, "2", strings.Join(peers, ","))
	first := members[0]

	first.assertFails(t, "controlPlane: {etcd: {flags: {--no-such-flag: x}}}", 14, "no-such-flag")
	first.assertFails(t, "controlPlane: {timeout: BRIEFLY}", 11, "port 2380")
	first.Run(t, "systemctl", "stop", "etcd")
	members[1].Run(t, "touch", "/run/no-disk")
	members[1].assertFails(t, "", 13, "no disk at LUN 0")
	members[1].Run(t, "rm", "/run/no-disk")

	for _, m := range members {
		m.Run(t, "systemd-run", "--unit=provision", "sh", "-c", "agent run && touch /run/succeeded; touch /run/ended")
	}
	for _, m := range members {
		m.Shell(t, "until [ -e /run/ended ]; do sleep 0.1; done")
		if !m.Exists(t, "/run/succeeded") {
			t.Fatalf("%s:\n%s", m.Name, m.Journal(t, "provision"))
		}
	}
	proxy := first.proxyCertificates(t)
	for _, m := range members {
		list := m.etcdMembers(t)
		if len(list.Members) != 3 || list.Header.ClusterID != first.etcdMembers(t).Header.ClusterID {
			t.Errorf("%s is in another cluster: %+v", m.Name, list)
		}
		if m.proxyCertificates(t) != proxy {
			t.Errorf("%s has other proxy certificates", m.Name)
		}
		m.assertSettled(t)
	}

	t.Run("a dry run writes nothing to etcd", func(t *testing.T) {
		first.etcdctl(t, "del", "--prefix", "/proxycerts/")
		if changes := first.apply(t, "", "--dry-run").changes(); len(changes) != 1 {
			t.Errorf("predicted %q", changes)
		}
		if keys := first.etcdctl(t, "get", "--prefix", "--keys-only", "/proxycerts/"); keys != "" {
			t.Errorf("etcd holds %q", keys)
		}
		first.apply(t, "")
		// This is how aks-engine's members read them.
		got := ""
		for _, key := range []string{"requestheader-client-ca-file", "proxy-client-cert-file", "proxy-client-key-file"} {
			got += strings.Replace(first.etcdctl(t, "get", "--print-value-only", "/proxycerts/"+key), " ", "", 1)
		}
		if got != proxy {
			t.Error("etcd holds other certificates than the disk")
		}
	})

	t.Run("a set that aks-engine's members share wins", func(t *testing.T) {
		ca := lab.NewAuthority(t)
		client := ca.ClientCertificate(t, "aggregator", "system:masters")
		for key, value := range map[string]string{
			"requestheader-client-ca-file": ca.CA, "proxy-client-cert-file": client.Cert, "proxy-client-key-file": client.Key,
		} {
			first.etcdctl(t, "put", "/proxycerts/"+key, " "+strings.TrimSpace(value))
		}
		proxy = ca.CA + client.Cert + client.Key
		members[1].apply(t, "")
		if members[1].proxyCertificates(t) != proxy {
			t.Error("the member kept its own")
		}
	})

	t.Run("a wrong peer URL is corrected", func(t *testing.T) {
		before := first.etcdMembers(t).Members
		for _, listed := range before {
			if listed.Name == members[2].Name {
				members[2].etcdctl(t, "member", "update", fmt.Sprintf("%x", listed.ID),
					"--peer-urls=https://"+members[2].IP+":2381")
			}
		}
		members[2].apply(t, "")
		if diff := cmp.Diff(before, members[2].etcdMembers(t).Members); diff != "" {
			t.Errorf("members (-want +got):\n%s", diff)
		}
	})

	t.Run("moving to an external etcd keeps the member's data", func(t *testing.T) {
		first.Run(t, "systemctl", "stop", "etcd")
		const listData = "find /var/lib/etcddisk -type f -printf '%p %s %T@\n' | sort"
		data := first.Shell(t, listData)
		endpoints := "['https://" + first.IP + ":2379', 'https://" + members[1].IP + ":2379']"
		first.apply(t, "controlPlane: {etcd: {members: [], endpoints: "+endpoints+"}}")
		if first.proxyCertificates(t) != proxy {
			t.Error("the proxy certificates are not the external etcd's")
		}
		if after := first.Shell(t, listData); after != data || !strings.Contains(data, "/member/snap/db") {
			t.Errorf("the data was\n%s\nand is\n%s", data, after)
		}
	})

	t.Run("a disk from another VM is given to etcd's user", func(t *testing.T) {
		first.Run(t, "chown", "--recursive", "4321:4321", "/var/lib/etcddisk")
		first.apply(t, "")
		if got := first.etcdMembers(t).Members; len(got) != 3 {
			t.Errorf("members: %+v", got)
		}
	})
}
