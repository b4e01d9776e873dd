//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

func shellBlocks(t *testing.T, page string) (blocks []string) {
	t.Helper()
	text := string(must.Value(os.ReadFile(lab.RepoPath(t, "docs/"+page))))
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// reader follows the manual at a workstation, with a scale set of one VM. It does Azure's part between two blocks.
type reader struct {
	*identityJoiner
	dir    string
	booted bool
}

// inTheLab names its IMDS, and shortens the waits.
var inTheLab = strings.NewReplacer(
	"kind: NodeConfig\n", "kind: NodeConfig\nimds: {endpoint: "+lab.IMDSEndpoint+"}\n", "soak: 1m", "soak: 1s",
	"--timeout 2h", "--timeout 2m",
)

func TestTheManualsTasks(t *testing.T) {
	t.Parallel()
	const newKubelet = "/opt/new/kubelet"
	r := &reader{dir: t.TempDir(), identityJoiner: newIdentityNode(t, lab.NodeOptions{
		Daemon: true, Kubelet: "1.31.4",
		Programs: map[string]string{newKubelet: lab.KubernetesBinary(t, lab.KubernetesVersion, "kubelet")},
	})}
	r.cluster.StartControllers(t, "root-ca-cert-publisher")
	r.cluster.Kubectl(t, "wait", "--for=create", "--namespace=kube-system", "configmap/kube-root-ca.crt", "--timeout=2m")
	if result := r.cluster.Exec(t, "", "dpkg-deb", "--extract", lab.AgentDeb(t), r.dir); result.ExitCode != 0 {
		t.Fatalf("unpack the agent: %v", result)
	}
	must.Do(os.Symlink(lab.KubernetesBinary(t, lab.KubernetesVersion, "kubectl"), r.path("usr/bin/kubectl")))
	must.Do(os.Symlink(lab.RepoPath(t, "test/e2e/testdata/az"), r.path("usr/bin/az")))
	must.Do(os.WriteFile(r.path("variables"), fmt.Appendf(nil,
		"PATH=%s:$PATH KUBECONFIG=%s GROUP=g SUBNET=s IMAGE=i VM=v NODE=%s AZ_TENANT=%s AZ_OBJECT_ID=%s AZ_APPLICATION=%s",
		r.path("usr/bin"), r.cluster.Kubeconfig, r.Name, r.identity.Tenant, r.identity.ObjectID, clusterApplication), 0o600))
	field := func(path string) string {
		return r.cluster.Kubectl(t, "get", "node", r.Name, "--output=jsonpath="+path)
	}

	for _, task := range []struct {
		page string
		// done is what must come of it.
		done func() bool
	}{
		{"first-pool.md", func() bool { return field("{.metadata.labels.agentpool}") == "pool1" }},
		{"changing-a-pool.md", func() bool { return field("{.status.capacity.pods}") == "50" }},
		{"node-does-not-join.md", func() bool { return r.Exists(t, "/tmp/node.tar.gz") }},
		{"operating.md", func() bool { return !strings.Contains(r.ReadFile(t, "/etc/default/kubelet"), "--v=4") }},
		{"upgrading-kubelet.md", func() bool {
			return field("{.status.nodeInfo.kubeletVersion}") == "v"+lab.KubernetesVersion
		}},
		{"scaling-in.md", func() bool { return !r.Exists(t, kubeletClientPEM) }},
	} {
		for _, block := range shellBlocks(t, task.page) {
			if strings.HasPrefix(block, "# On the node\n") {
				t.Logf("%s\n%s", block, r.Shell(t, "NEW_KUBELET="+newKubelet+"\n"+block))
			} else {
				r.atWorkstation(t, inTheLab.Replace(block))
			}
		}
		lab.Eventually(t, task.page+" to have its effect", func() error { return errUnless(task.done()) })
	}
}

func (r *reader) path(name string) string { return filepath.Join(r.dir, name) }

func (r *reader) atWorkstation(t *testing.T, block string) {
	t.Helper()
	if r.booted {
		must.Do(os.WriteFile(r.path("console"), []byte(r.Console(t)), 0o600))
	}
	result := r.cluster.Exec(t, "", "bash", "-euc",
		"set -ao pipefail; cd "+r.dir+"; . ./variables\n"+block+"export -p >variables")
	if result.ExitCode != 0 {
		t.Fatalf("%s%v", block, result)
	}
	t.Logf("%s\n%s%s", block, result.Stdout, result.Stderr)
	if file, err := os.ReadFile(r.path("authentication.yaml")); err == nil {
		r.authenticateWith(t, string(file))
		must.Do(os.Remove(r.path("authentication.yaml")))
	}
	userData, err := os.ReadFile(r.path("published"))
	if err != nil {
		return
	}
	must.Do(os.Remove(r.path("published")))
	if r.IMDS.SetUserData(userData); r.booted {
		// It would look by itself within minutes.
		r.Run(t, "systemctl", "reload", daemonUnit)
		return
	}
	r.booted = true
	r.Boot(t)
	r.cluster.WaitReady(t, r.Node)
	r.cluster.Kubectl(t, "wait", "node/"+r.Name, "--for=condition=NodeConfigApplied", "--timeout=2m")
	// As cloud-node-manager would.
	r.cluster.Kubectl(t, "taint", "node", r.Name, "node.cloudprovider.kubernetes.io/uninitialized-")
}
