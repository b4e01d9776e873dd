//go:build linux

package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

// twin is one of two nodes that get the same input. The agent's has the link that docs/cluster-api.md asks for.
type twin struct {
	*joiner
	input joinInput
	fill  func(string) string
}

func bootTwin(t *testing.T, input joinInput, withAgent bool) twin {
	t.Helper()
	cluster, options := lab.Shared(t), lab.NodeOptions{UpstreamUnit: true, Daemon: true}
	j := &joiner{worker: worker{cluster: cluster}}
	if withAgent {
		j.Node = cluster.NewAgentNode(t, options)
		j.Run(t, "ln", "-s", "/usr/bin/agent", "/usr/local/bin/kubeadm")
	} else {
		j.Node = cluster.NewNode(t, options)
	}
	j.newToken(t)
	fill := strings.NewReplacer("$ENDPOINT", j.endpoint, "$TOKEN", j.token, "$PIN", j.pin, "$NAME", j.Name, "$IP", j.IP,
		"$CA", base64.StdEncoding.EncodeToString([]byte(cluster.CA))).Replace
	for name, content := range input.files {
		j.WriteFile(t, name, fill(content))
	}
	if input.userData != "" {
		j.SetUserData(t, fill(input.userData))
		j.Shell(t, fill("echo 'local-hostname: vm-$NAME' >>/var/lib/cloud/seed/nocloud/meta-data"))
	}
	j.Boot(t)
	return twin{j, input, fill}
}

func (n twin) join(t *testing.T) {
	t.Helper()
	if n.input.userData == "" {
		// kubeadm needs a runtime that already runs.
		n.Shell(t, "systemctl start containerd; "+n.fill(n.input.script))
	} else if output := n.WaitCloudInit(t); !n.Exists(t, clusterAPISuccess) {
		t.Fatalf("the join failed:\n%s", output)
	}
}

func (n twin) nodeName() string {
	if n.input.nodeName == "" {
		return n.Name
	}
	return n.fill(n.input.nodeName)
}

// readyNode waits until the control plane, too, has seen that the Node is Ready.
func (n twin) readyNode(t *testing.T) (node corev1.Node) {
	t.Helper()
	lab.Eventually(t, n.nodeName()+" to be Ready", func() error {
		node = corev1.Node{}
		result := n.cluster.TryKubectl(t, "", "get", "node", n.nodeName(), "--output=json")
		if json.Unmarshal([]byte(result.Stdout), &node) != nil {
			return errors.New(result.String())
		}
		return errUnless(slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}) && !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady }))
	})
	return node
}

// configz asks kubelet itself: a node that waits for a cloud controller has told the API server no address.
func (n twin) configz(t *testing.T) json.RawMessage {
	t.Helper()
	admin := n.cluster.ClientCertificate(t, "admin", "system:masters")
	transport := &http.Transport{DialContext: n.cluster.Dial, DisableKeepAlives: true, TLSClientConfig: &tls.Config{
		Certificates:       []tls.Certificate{must.Value(tls.X509KeyPair([]byte(admin.Cert), []byte(admin.Key)))},
		InsecureSkipVerify: true,
	}}
	var answer struct{ KubeletConfig json.RawMessage }
	lab.Eventually(t, "kubelet's /configz", func() error {
		response, err := (&http.Client{Transport: transport}).Get("https://" + n.IP + ":10250/configz")
		if err != nil {
			return err
		}
		body, err := io.ReadAll(response.Body)
		return errors.Join(err, response.Body.Close(), json.Unmarshal(body, &answer))
	})
	return answer.KubeletConfig
}

// outcome is the Node and kubelet's running config, as values by their dotted paths.
func (n twin) outcome(t *testing.T) map[string]string {
	t.Helper()
	node, taints, conditions := n.readyNode(t), map[string]string{}, map[corev1.NodeConditionType]corev1.ConditionStatus{}
	for _, taint := range node.Spec.Taints {
		taints[taint.Key] = taint.Value + ":" + string(taint.Effect)
	}
	for _, condition := range node.Status.Conditions {
		conditions[condition.Type] = condition.Status
	}
	status := node.Status
	// No two machines share the IDs, and kubelet lists the images some time later.
	node.Spec.Taints, status.Conditions, status.Images = nil, nil, nil
	status.NodeInfo.MachineID, status.NodeInfo.SystemUUID, status.NodeInfo.BootID = "", "", ""
	text := string(must.Value(json.Marshal(map[string]any{
		"labels": node.Labels, "annotations": node.Annotations, "spec": node.Spec, "taints": taints,
		"conditions": conditions, "status": status, "kubelet": n.configz(t),
	})))
	var tree any
	must.Do(json.Unmarshal([]byte(strings.NewReplacer(n.Name, "$NAME", n.IP, "$IP").Replace(text)), &tree))
	values := map[string]string{}
	flatten(values, "", tree)
	return values
}

func flatten(values map[string]string, at string, tree any) {
	fields, isMap := tree.(map[string]any)
	if !isMap {
		values[at[1:]] = fmt.Sprint(tree)
	}
	for name, value := range fields {
		flatten(values, at+"."+name, value)
	}
}

// listedDifferences are the patterns in the first column of the manual's table.
func listedDifferences(t *testing.T) (patterns []string) {
	t.Helper()
	page := string(must.Value(os.ReadFile(lab.RepoPath(t, "docs/reference/kubeadm-join.md"))))
	_, section, _ := strings.Cut(page, "\n## What differs\n")
	section, _, _ = strings.Cut(section, "\n#")
	for _, row := range regexp.MustCompile(`(?m)^\|[^|]*`).FindAllString(section, -1) {
		for _, match := range regexp.MustCompile("`(.*?)`").FindAllStringSubmatch(row, -1) {
			patterns = append(patterns, match[1])
		}
	}
	return patterns
}

// joinTwins joins a node each way, compares the two, and returns the agent's.
func joinTwins(t *testing.T, input joinInput) twin {
	t.Helper()
	theirs, ours := bootTwin(t, input, false), bootTwin(t, input, true)
	theirs.join(t)
	ours.join(t)
	if theirs.Exists(t, "/var/lib/azure-node-agent") || ours.Exists(t, "/var/lib/kubelet/kubeadm-flags.env") {
		t.Fatal("the same program has joined both nodes")
	}
	want, got := theirs.outcome(t), ours.outcome(t)
	theirs.Stop(t)
	for key, value := range input.has {
		if want[key] != value {
			t.Errorf("kubeadm's node has %s = %q, and the input is meant to give %q", key, want[key], value)
		}
	}
	maps.Copy(want, input.own)
	either, listed := maps.Clone(want), listedDifferences(t)
	maps.Copy(either, got)
	for _, key := range slices.Sorted(maps.Keys(either)) {
		theirValue, theyHave := want[key]
		isListed := slices.ContainsFunc(listed, func(pattern string) bool { return must.Value(path.Match(pattern, key)) })
		if ourValue, weHave := got[key]; ourValue == theirValue && weHave == theyHave {
			continue
		} else if _, isMeant := input.has[key]; isListed && !isMeant {
			t.Logf("listed: %s is %q, and %q with kubeadm", key, ourValue, theirValue)
		} else {
			t.Errorf("%s is %q, and %q with kubeadm; docs/reference/kubeadm-join.md does not list that",
				key, ourValue, theirValue)
		}
	}
	return ours
}
