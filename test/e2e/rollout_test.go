//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

const pacedLayer = "rollout: {pool: pool1, soak: 2s, drain: true}\nkubelet: {flags: {--max-pods: 41}}\n"

// webDeployment cannot lose a second pod while one is on its way.
const webDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 0
      tolerations: [{key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}]
      containers: [{name: main, image: "` + lab.BusyboxImage + `", command: [/bin/busybox, sleep, "3600"]}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 2, selector: {matchLabels: {app: web}}}
`

// scaleSet is three nodes that follow one user data, and a workstation.
type scaleSet struct {
	cluster *lab.Cluster
	nodes   []*lab.Node
	dir     string
	join    []string
}

type poolReport struct {
	Result, Error string
	Nodes         []struct{ Name, Revision, State, Reason string }
}

func TestRolloutOnThreeNodes(t *testing.T) {
	t.Parallel()
	s := &scaleSet{cluster: lab.NewAuditedCluster(t), dir: t.TempDir()}
	s.cluster.StartControllers(t, "deployment", "replicaset", "disruption")
	s.join = s.cluster.JoinCommand(t)
	for range 3 {
		node := s.cluster.NewAgentNode(t, lab.NodeOptions{Daemon: true})
		node.WriteFile(t, "/etc/join-token", s.join[4])
		s.nodes = append(s.nodes, node)
	}
	if result := s.cluster.Exec(t, "", "dpkg-deb", "--extract", lab.AgentDeb(t), s.dir); result.ExitCode != 0 {
		t.Fatalf("unpack the agent: %v", result)
	}
	first := s.setUserData(t, "rollout: {pool: pool1, soak: 2s, drain: true}")
	s.cluster.Apply(t, s.operate(t, 0, "manifests", "--root", t.TempDir(), "--config",
		filepath.Join(s.dir, "pool.yaml")).Stdout)
	for _, node := range s.nodes {
		node.Boot(t)
	}
	for _, node := range s.nodes {
		s.cluster.WaitReady(t, node)
	}
	s.await(t, 0, "--revision", first)
	s.cluster.Apply(t, webDeployment)
	s.cluster.Kubectl(t, "wait", "deployment/web", "--for=jsonpath={.status.availableReplicas}=3", "--timeout=2m")

	for _, part := range []struct {
		name string
		test func(*testing.T)
	}{
		{"a good change", s.testGoodChange},
		{"a mistyped pause image", s.testMistypedImage},
		{"a failure in the soak", s.testFailureInSoak},
		{"the cluster's kubelet-config", s.testKubeletConfig},
	} {
		if !t.Run(part.name, part.test) {
			return
		}
	}
}

func (s *scaleSet) testGoodChange(t *testing.T) {
	workstation := s.cluster.NewPeers(t, 1)[0]
	follow := func(name string, argv ...string) (stop func() string) {
		path := filepath.Join(s.dir, name)
		service := workstation.StartService(t, 0, path, append(argv, "--kubeconfig", s.cluster.Kubeconfig)...)
		t.Cleanup(service.Kill)
		lab.Eventually(t, name+" to start", func() error { return errUnless(len(must.Value(os.ReadFile(path))) > 0) })
		return func() string { service.Kill(); return string(must.Value(os.ReadFile(path))) }
	}
	kubectl := lab.KubernetesBinary(t, lab.KubernetesVersion, "kubectl")
	available := follow("available", kubectl, "get", "deployment/web", "--watch", "--no-headers",
		"--output=custom-columns=:.status.availableReplicas")
	cordons := follow("cordons", kubectl, "get", "nodes", "--watch", "--no-headers",
		"--output=custom-columns=:.metadata.name,:.spec.unschedulable,:.status.capacity.pods")
	news := follow("news", s.agent(), "pool", "status", "--watch")

	start := time.Now()
	s.await(t, 0, "--revision", s.change(t, pacedLayer))
	s.logRequests(t, start)

	counts := strings.Fields(available())
	if !slices.Contains(counts, "2") || slices.ContainsFunc(counts, func(n string) bool { return n != "2" && n != "3" }) {
		t.Errorf("the Deployment's available pods went %v, want 2 at the least", counts)
	}
	cordoned, changed := "", map[string]bool{}
	for line := range strings.Lines(cordons()) {
		fields := strings.Fields(line)
		name, isCordoned := fields[0], fields[1] == "true"
		switch {
		case isCordoned && cordoned != "" && cordoned != name:
			t.Errorf("%s and %s were cordoned at once", name, cordoned)
		case isCordoned:
			cordoned = name
		case cordoned == name:
			cordoned, changed[name] = "", true
		}
		if fields[2] == "41" && !isCordoned && !changed[name] {
			t.Errorf("%s changed before it was drained", name)
		}
	}
	if len(changed) != 3 || cordoned != "" {
		t.Errorf("%v were drained and uncordoned, and %q is left", changed, cordoned)
	}
	s.cluster.Kubectl(t, "wait", "nodes", "--all", "--for=jsonpath={.status.capacity.pods}=41")
	said := news()
	if t.Log(said); !strings.Contains(said, " Soaking: ") || !strings.Contains(said, "2 of 3 nodes done") {
		t.Error("--watch showed no progress")
	}
}

func (s *scaleSet) testMistypedImage(t *testing.T) {
	goodRevision := s.status(t).Nodes[0].Revision
	registry := s.cluster.NewRegistry(t)
	before := s.pids(t, "containerd")
	bad := s.change(t, pacedLayer+fmt.Sprintf(
		"containerd: {sandboxImage: %s/missing-pause:1, registries: {%[1]q: {ca: %q}}}",
		registry.Address, registry.CA))
	if failure := s.await(t, 80, "--revision", bad).Error; !strings.Contains(failure, "no pod can start") {
		t.Errorf("the wait failed with: %s", failure)
	}
	s.untilStates(t, goodRevision, "Halted Halted RolledBack")
	t.Log(s.operate(t, 0, "pool", "status").Stdout)
	reached := s.restarted(t, "containerd", before)
	if len(reached) != 1 {
		t.Fatalf("it reached %d nodes", len(reached))
	}
	s.cluster.RunPod(t, reached[0], "true")
	if status := reached[0].Exec(t, "agent", "status"); !strings.Contains(status.Stdout, "failed here, and is halted") {
		t.Errorf("agent status: %v", status)
	}

	before = s.pids(t, "kubelet")
	s.await(t, 0, "--revision", s.change(t, pacedLayer))
	if again := s.restarted(t, "kubelet", before); len(again) > 0 {
		t.Errorf("going back restarted %d kubelets", len(again))
	}
}

func (s *scaleSet) testFailureInSoak(t *testing.T) {
	before := s.status(t).Nodes[0].Revision
	bad := s.change(t, "rollout: {pool: pool1, soak: 1h}\nkubelet: {flags: {--max-pods: 42}}")
	s.untilStates(t, "", "Soaking Waiting Waiting")
	nodes := s.status(t).Nodes
	soaking := s.nodes[slices.IndexFunc(s.nodes, func(node *lab.Node) bool {
		return strings.Contains(fmt.Sprint(nodes), node.Name+" "+bad+" Soaking")
	})]
	soaking.Run(t, "systemctl", "stop", "kubelet")
	if failure := s.await(t, 80, "--revision", bad).Error; !strings.Contains(failure, "kubelet did not stay up") {
		t.Errorf("the wait failed with: %s", failure)
	}
	s.untilStates(t, before, "Halted Halted RolledBack")
	untilOutput(t, soaking, "tr '\\0' ' ' </proc/$(pgrep -x kubelet)/cmdline", " --max-pods=41 ")

	// The correction needs no resume.
	s.await(t, 0, "--revision", s.change(t,
		"rollout: {pool: pool1, soak: 1s, maxUnavailable: 3}\nkubelet: {flags: {--max-pods: 41}}"))
}

func (s *scaleSet) testKubeletConfig(t *testing.T) {
	original := s.cluster.Kubectl(t, "get", "-n", "kube-system", "configmap/kubelet-config",
		"-o", "jsonpath={.data.kubelet}")
	edit := func(line string) {
		patch := must.Value(json.Marshal(map[string]any{"data": map[string]string{"kubelet": original + line + "\n"}}))
		s.cluster.Kubectl(t, "patch", "-n", "kube-system", "configmap/kubelet-config", "--patch", string(patch))
		s.resync(t)
	}
	s.operate(t, 0, "pool", "pause")
	before := s.pids(t, "kubelet")
	edit("podsPerCore: 7")
	s.untilStates(t, "", "Waiting Waiting Waiting")
	late := s.operate(t, 73, "pool", "status", "--wait", "--timeout", "1s")
	if len(s.restarted(t, "kubelet", before)) > 0 || !strings.Contains(late.Stdout, "pool pool1 is paused") {
		t.Errorf("a paused pool changed, or does not say so: %v", late)
	}
	s.operate(t, 0, "pool", "resume")
	s.await(t, 0)
	for _, node := range s.nodes {
		node.Run(t, "grep", "-x", "podsPerCore: 7", "/var/lib/kubelet/config.yaml")
	}
	if restarted := s.restarted(t, "kubelet", before); len(restarted) != 3 {
		t.Errorf("%d kubelets took the edit", len(restarted))
	}
}

func (s *scaleSet) agent() string { return filepath.Join(s.dir, "usr/bin/agent") }

// operate runs a command as from a workstation.
func (s *scaleSet) operate(t *testing.T, code int, args ...string) lab.Result {
	t.Helper()
	result := s.cluster.Exec(t, "", append([]string{"env", "KUBECONFIG=" + s.cluster.Kubeconfig, s.agent()}, args...)...)
	if result.ExitCode != code {
		t.Fatalf("agent %q, want exit %d: %v", args, code, result)
	}
	return result
}

// setUserData returns the revision that a pipeline would wait for.
func (s *scaleSet) setUserData(t *testing.T, layer string) (revision string) {
	t.Helper()
	config := fmt.Sprintf(`apiVersion: azure-node-agent/v1
kind: NodeConfig
node: {labels: {agentpool: pool1}}
imds: {endpoint: %q}
discovery: {bootstrapToken: {apiServerEndpoint: %q, token: {file: /etc/join-token}, caCertHashes: [%q]}}
cloudProvider: {config: {useManagedIdentityExtension: true}}
%s
`, lab.IMDSEndpoint, s.join[2], s.join[6], layer)
	path := filepath.Join(s.dir, "pool.yaml")
	must.Succeed(t, os.WriteFile(path, []byte(config), 0o600))
	var packed struct{ Revision, UserData string }
	output := s.operate(t, 0, "config", "user-data", "--config", path, "--output", "json").Stdout
	must.Succeed(t, json.Unmarshal([]byte(output), &packed))
	for _, node := range s.nodes {
		node.IMDS.SetUserData([]byte(packed.UserData))
	}
	return packed.Revision
}

func (s *scaleSet) change(t *testing.T, layer string) (revision string) {
	t.Helper()
	defer s.resync(t)
	return s.setUserData(t, layer)
}

// resync has the daemons read their config now, as each would within minutes.
func (s *scaleSet) resync(t *testing.T) {
	t.Helper()
	for _, node := range s.nodes {
		node.Run(t, "systemctl", "reload", daemonUnit)
	}
}

func (s *scaleSet) report(t *testing.T, code int, flags ...string) (report poolReport) {
	t.Helper()
	result := s.operate(t, code, append([]string{"pool", "status", "pool1", "--output", "json"}, flags...)...)
	must.Succeed(t, json.Unmarshal([]byte(result.Stdout), &report))
	return report
}

func (s *scaleSet) status(t *testing.T) poolReport {
	t.Helper()
	return s.report(t, 0)
}

func (s *scaleSet) await(t *testing.T, code int, flags ...string) poolReport {
	t.Helper()
	return s.report(t, code, append(flags, "--wait", "--timeout", "170s")...)
}

// untilStates takes them in alphabetical order. With a revision, every node must be on it.
func (s *scaleSet) untilStates(t *testing.T, revision, want string) {
	t.Helper()
	lab.Eventually(t, "the states "+want, func() error {
		var states []string
		status := s.status(t)
		for _, node := range status.Nodes {
			if revision == "" || node.Revision == revision {
				states = append(states, node.State)
			}
		}
		if slices.Sort(states); strings.Join(states, " ") != want {
			return fmt.Errorf("the nodes are %+v", status.Nodes)
		}
		return nil
	})
}

func (s *scaleSet) pids(t *testing.T, unit string) map[*lab.Node]string {
	t.Helper()
	pids := map[*lab.Node]string{}
	for _, node := range s.nodes {
		pids[node] = node.MainPID(t, unit)
	}
	return pids
}

func (s *scaleSet) restarted(t *testing.T, unit string, before map[*lab.Node]string) []*lab.Node {
	t.Helper()
	return slices.DeleteFunc(slices.Clone(s.nodes),
		func(node *lab.Node) bool { return node.MainPID(t, unit) == before[node] })
}

// logRequests has the figures of docs/performance.md.
func (s *scaleSet) logRequests(t *testing.T, since time.Time) {
	t.Helper()
	requests := s.cluster.Requests(t)
	for _, node := range s.nodes {
		counts, all := map[string]int{}, 0
		for _, request := range requests {
			if request.IP == node.IP && request.UserAgent == "azure-node-agent" && request.Time.After(since) {
				counts[request.Verb+" "+request.Resource]++
				all++
			}
		}
		t.Logf("the agent of %s made %d requests: %v", node.Name, all, counts)
	}
}
