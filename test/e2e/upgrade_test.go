//go:build linux

package e2e

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

// trees lists each file's mode and digest, wherever the agent writes.
func trees(t *testing.T, node *lab.Node) map[string]string {
	t.Helper()
	files := map[string]string{}
	for line := range strings.Lines(node.Shell(t, `find /etc/kubernetes /etc/default /etc/systemd /etc/sysctl.d \
		/etc/modules-load.d /etc/containerd /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeconfig /var/lib/kubelet/pki \
		-type f -printf '%m ' -exec sha256sum {} \;`)) {
		fields := strings.Fields(line)
		files[fields[2]] = fields[0] + " " + fields[1]
	}
	return files
}

func TestUpgradeFromTheLastReleasesPackage(t *testing.T) {
	t.Parallel()
	cluster := lab.Shared(t)
	j := &joiner{worker: worker{Node: cluster.NewNode(t, lab.NodeOptions{}), cluster: cluster}}
	j.newToken(t)
	j.InstallDeb(t, lab.ReleasedDeb(t))
	config, _ := j.exampleWithVault(t, "scale-set/user-data.yaml")
	j.WriteFile(t, lab.ConfigDir+"/config.yaml", config)
	j.CopyFile(t, lab.AgentDeb(t), "/root/next.deb")
	j.Boot(t)
	cluster.WaitReady(t, j.Node)
	untilOutput(t, j.Node, "agent status", "succeeded")
	j.deleteToken(t)
	pod := cluster.StartPod(t, j.Node, "/bin/busybox sleep 3600")
	lasting := func() string {
		return j.Run(t, "pgrep", "-f", "^/bin/busybox sleep 3600") + j.MainPID(t, "containerd") +
			cluster.Kubectl(t, "get", "pod", pod, "--output=jsonpath={.metadata.uid} {.status.phase} {..restartCount}") +
			cluster.Kubectl(t, "get", "node", j.Name, "--output=jsonpath={.metadata.uid} {.metadata.labels} {.spec}")
	}
	before, oldFiles := lasting(), trees(t, j.Node)

	j.Run(t, "dpkg", "--install", "/root/next.deb")
	cluster.Kubectl(t, "wait", "node/"+j.Name, "--for=condition=NodeConfigApplied", "--timeout=2m")
	j.assertRunChangesNothing(t)
	cluster.WaitReady(t, j.Node)
	if now := lasting(); now != before {
		t.Errorf("the pod, containerd and the Node were\n%s\nand are\n%s", before, now)
	}
	if starts := strings.Count(j.Journal(t, "kubelet"), `"Started kubelet"`); starts != 2 {
		t.Errorf("kubelet has started %d times, want once more for the upgrade", starts)
	}
	changelog, newFiles := string(must.Value(os.ReadFile(lab.RepoPath(t, "CHANGELOG.md")))), trees(t, j.Node)
	either := maps.Clone(oldFiles)
	maps.Copy(either, newFiles)
	for _, path := range slices.Sorted(maps.Keys(either)) {
		name := path[strings.LastIndex(path, "/")+1:]
		if oldFiles[path] != newFiles[path] && !strings.Contains(changelog, name+"`") {
			t.Errorf("%s was %q and is %q, and CHANGELOG.md does not name it", path, oldFiles[path], newFiles[path])
		}
	}
}
