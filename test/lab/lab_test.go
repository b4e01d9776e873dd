//go:build linux

package lab

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	if os.Getenv("LAB_TEST_CHILD") != "" {
		Main(bootAndWait)
	}
	defer Close()
	m.Run()
}

// The lab is checked without the agent, so that a failure here is the lab's own.
func TestKubeadmJoinsANode(t *testing.T) {
	t.Parallel()
	cluster := NewCluster(t)
	node := cluster.NewNode(t, NodeOptions{UpstreamUnit: true})
	join := strings.Join(cluster.JoinCommand(t), " ")
	node.SetUserData(t, "#cloud-config\nruncmd: ['"+join+" --ignore-preflight-errors=all']\n")
	node.Boot(t)
	node.WaitCloudInit(t)
	if got := cluster.WaitReady(t, node).Status.NodeInfo.SystemUUID; got != node.VM.VMID {
		t.Errorf("kubelet read the DMI UUID %q, want %q", got, node.VM.VMID)
	}
	if got := cluster.RunPod(t, node, "echo hello"); got != "hello\n" {
		t.Errorf("the pod printed %q", got)
	}
	if routes := node.Run(t, "ip", "route", "show", "default"); routes != "" {
		t.Errorf("the node has a route out: %s", routes)
	}

	node.ImportImage(t, "lab.invalid/kubelet:lab",
		map[string]string{"/usr/bin/kubelet": KubernetesBinary(t, KubernetesVersion, "kubelet")})
	cluster.Kubectl(t, "run", "version", "--image=lab.invalid/kubelet:lab", "--restart=Never",
		`--overrides={"spec": {"nodeName": "`+node.Name+`"}}`, "--", "kubelet", "--version")
	cluster.Kubectl(t, "wait", "pod/version", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=2m")

	cluster.Stop()
	cluster.Start(t)
	if got := cluster.PodLog(t, "version"); !strings.Contains(got, KubernetesVersion) {
		t.Errorf("the imported program printed %q", got)
	}

	node.Stop(t)
	clone := node.Clone(t)
	clone.Boot(t)
	if !clone.Exists(t, "/etc/kubernetes/kubelet.conf") {
		t.Error("the clone lacks the original's files")
	}
	document := clone.Run(t, "busybox", "wget", "-qO-", "--header", "Metadata: true",
		IMDSEndpoint+"/metadata/instance?api-version=2021-02-01")
	id := strings.TrimSpace(clone.ReadFile(t, "/sys/class/dmi/id/product_uuid"))
	if id == node.VM.VMID || !strings.Contains(document, id) {
		t.Errorf("the clone of VM %s has the UUID %s and the document %s", node.VM.VMID, id, document)
	}
}

// bootAndWait boots a node, prints every path that exists only for its sake, and waits for stdin to end.
func bootAndWait(t TB) {
	node := NewNetwork(t).NewNode(t, NodeOptions{})
	node.Boot(t)
	fmt.Println("/proc/"+node.running.init, top.dir, strings.Join(top.cgroups, " "))
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestInterruptLeavesNothing(t *testing.T) {
	t.Parallel()
	NewNetwork(t)
	child := exec.Command(os.Args[0])
	child.Env, child.Stderr = append(os.Environ(), "LAB_TEST_CHILD=1"), os.Stderr
	_, err := child.StdinPipe()
	must(t, err, "make a pipe")
	stdout, err := child.StdoutPipe()
	must(t, err, "make a pipe")
	must(t, child.Start(), "start a lab")
	paths, err := bufio.NewReader(stdout).ReadString('\n')
	must(t, err, "wait for its node")
	must(t, child.Process.Signal(os.Interrupt), "interrupt it")
	_ = child.Wait()
	for path := range strings.FieldsSeq(paths) {
		Eventually(t, "clean-up", func() error {
			if exists(path) {
				return fmt.Errorf("%s is still there", path)
			}
			return nil
		})
	}
}
