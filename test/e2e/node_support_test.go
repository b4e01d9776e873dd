//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

// followedNode has joined a cluster of its own, since its tests edit what all of a cluster's nodes read.
type followedNode struct{ *joiner }

func newFollowedNode(t *testing.T) followedNode {
	t.Helper()
	cluster := lab.NewCluster(t)
	n := followedNode{&joiner{worker: worker{Node: cluster.NewAgentNode(t, lab.NodeOptions{}), cluster: cluster}}}
	n.newToken(t)
	n.WriteFile(t, lab.ConfigDir+"/config.yaml", fmt.Sprintf(`
apiVersion: azure-node-agent/v1
kind: NodeConfig
discovery: {bootstrapToken: {apiServerEndpoint: %q, token: %q, caCertHashes: [%q]}}
`, n.endpoint, n.token, n.pin))
	n.Boot(t)
	return n
}

func (n followedNode) configure(t *testing.T, labels, taints string, more ...string) {
	t.Helper()
	n.WriteFile(t, daemonLayer,
		fmt.Sprintf("node: {labels: {%s}, taints: [%s]}\n%s", labels, taints, strings.Join(more, "\n")))
}

func (n followedNode) object(t *testing.T) (node corev1.Node) {
	t.Helper()
	must.Succeed(t, json.Unmarshal([]byte(n.cluster.Kubectl(t, "get", "node", n.Name, "--output=json")), &node))
	return node
}

// wantLabels leaves out Kubernetes' own.
func (n followedNode) wantLabels(t *testing.T, want string) {
	t.Helper()
	var got []string
	for key, value := range n.object(t).Labels {
		if !strings.Contains(key, "kubernetes.io/") {
			got = append(got, key+"="+value)
		}
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		t.Errorf("the labels are %q, want %q", got, want)
	}
}

// awaitCondition takes the start of "STATUS REASON: MESSAGE", and more words of the message.
func (n followedNode) awaitCondition(t *testing.T, start, words string) {
	t.Helper()
	lab.Eventually(t, "the condition to be "+start, func() error {
		got := "missing"
		for _, condition := range n.object(t).Status.Conditions {
			if condition.Type == "NodeConfigApplied" {
				got = fmt.Sprintf("%s %s: %s", condition.Status, condition.Reason, condition.Message)
			}
		}
		if !strings.HasPrefix(got, start) || !strings.Contains(got, words) {
			return fmt.Errorf("it is %s", got)
		}
		return nil
	})
}

type nodeStatus struct {
	Revision string
	Checks   []struct{ Name, Result, Reason, Remedy string }
}

func (n followedNode) status(t *testing.T) (status nodeStatus) {
	t.Helper()
	must.Succeed(t, json.Unmarshal([]byte(n.Exec(t, "agent", "status", "--output=json").Stdout), &status))
	return status
}

// wantCheck returns the check's reason and remedy.
func (n followedNode) wantCheck(t *testing.T, name, result, words string) string {
	t.Helper()
	status := n.status(t)
	for _, check := range status.Checks {
		if said := check.Reason + "; " + check.Remedy; check.Name == name && check.Result == result &&
			strings.Contains(said, words) {
			return said
		}
	}
	t.Fatalf("want %s %s with %q, got %+v", name, result, words, status.Checks)
	return ""
}

// followRemedy runs the kubectl line of a check that fails, which must then pass.
func (n followedNode) followRemedy(t *testing.T, check, line string) {
	t.Helper()
	n.wantCheck(t, check, "not-in-effect", "`kubectl "+line+"`")
	n.cluster.Kubectl(t, strings.Fields(line)...)
	n.wantCheck(t, check, "in-effect", "")
}

func (n followedNode) wantDoctorToSay(t *testing.T, words string) {
	t.Helper()
	if result := n.Exec(t, "agent", "doctor"); !strings.Contains(result.Stdout, words) {
		t.Errorf("doctor does not say %q: %v", words, result)
	}
}

// keepsKubelet fails the test if kubelet has restarted by its end.
func (n followedNode) keepsKubelet(t *testing.T) {
	t.Helper()
	before := n.MainPID(t, "kubelet")
	t.Cleanup(func() {
		if now := n.MainPID(t, "kubelet"); now != before {
			t.Errorf("kubelet went from PID %s to %s", before, now)
		}
	})
}

// startDaemon lasts until the test ends.
func (n followedNode) startDaemon(t *testing.T) {
	t.Helper()
	n.Run(t, "systemctl", "start", daemonUnit)
	t.Cleanup(func() { n.Run(t, "systemctl", "stop", daemonUnit) })
}

// forbiddenLabelPolicy keeps nodes from one label, as NodeRestriction does from those that it reserves.
const forbiddenLabelPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: guarded}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}]
  validations:
    - reason: Forbidden
      expression: >-
        !request.userInfo.username.startsWith('system:node:') ||
        !('guarded' in object.metadata.labels) || 'guarded' in oldObject.metadata.labels
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: guarded}
spec: {policyName: guarded, validationActions: [Deny]}
`
