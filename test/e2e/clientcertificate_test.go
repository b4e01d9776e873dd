//go:build linux

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

func (j *joiner) assertAskedBy(t *testing.T, want ...string) {
	t.Helper()
	if got := j.askers(t); !slices.Equal(got, want) {
		t.Errorf("certificates were asked for by %q, want %q", got, want)
	}
}

// askers lists who has asked for a certificate with the token: "agent" or "kubelet" for each request.
func (j *joiner) askers(t *testing.T) []string {
	t.Helper()
	own := `{range .items[?(@.spec.username=="system:bootstrap:` + j.token[:6] + `")]}`
	requests := j.cluster.Kubectl(t, "get", "csr", "--show-managed-fields",
		"--output=jsonpath="+own+`{.metadata.name} {.metadata.managedFields[*].manager}{"\n"}{end}`)
	var got []string
	for request := range strings.Lines(requests) {
		asker := "kubelet"
		if strings.Contains(request, "azure-node-agent") {
			asker = "agent"
		}
		got = append(got, asker)
	}
	// Requests are listed by their random names.
	slices.Sort(got)
	return got
}

func TestKubeletStartsWithItsCertificate(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"1.24.3", lab.KubernetesVersion} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			j := newJoiner(t, lab.NodeOptions{Kubelet: version})
			// Where kubelet may not lower this score it pauses, and its own request would be answered meanwhile.
			j.WriteFile(t, lab.ConfigDir+"/config.d/50-no-pause.yaml", "kubelet: {config: {oomScoreAdj: 0}}")
			j.Boot(t)
			j.run(t, j.pasted()...)
			j.assertJoined(t)
			j.assertAskedBy(t, "agent")
			if log := j.Journal(t, "kubelet"); strings.Contains(log, "system:anonymous") {
				t.Errorf("kubelet was refused:\n%s", log)
			}
			if mode := j.Run(t, "stat", "--dereference", "--format=%a %U", kubeletClientPEM); mode != "600 root\n" {
				t.Errorf("the key has mode and owner %q", mode)
			}

			j.deleteToken(t)
			j.expireCertificate(t, time.Now().Add(time.Hour))
			j.Run(t, "systemctl", "restart", "kubelet")
			lab.Eventually(t, "kubelet to renew the certificate", func() error {
				// The link is missing for a moment.
				return errUnless(j.Exec(t, "openssl", "x509", "-checkend", "86400", "-in", kubeletClientPEM).ExitCode == 0)
			})
		})
	}
}

func TestWhoAsksForTheCertificate(t *testing.T) {
	t.Parallel()
	const (
		layer              = lab.ConfigDir + "/config.d/50-case.yaml"
		failsBeforeKubelet = "hooks: [{name: fail, after: [client-certificate], before: [kubelet], command: ['false']}]"
	)
	j := newJoiner(t, lab.NodeOptions{})
	j.Boot(t)
	afresh := func(name string, test func(*testing.T)) {
		t.Run(name, test)
		j.Run(t, "agent", "reset", "--yes", "--no-drain")
		j.Run(t, "rm", "-f", layer)
		j.cluster.Kubectl(t, "delete", "node", j.Name, "--ignore-not-found")
		j.newToken(t)
	}

	afresh("nobody, in a run that starts no kubelet", func(t *testing.T) {
		j.run(t, j.pasted("--dry-run")...)
		j.run(t, j.pasted("--root", "/tmp/out", "--config", lab.ConfigDir+"/config.d", "--config", j.versionLayer(t))...)
		j.run(t, j.pasted("--only", "discovery,certificate-request,client-certificate")...)
		j.assertAskedBy(t)
		if j.Exists(t, kubeletClientPEM) {
			t.Error("the node has a key")
		}
	})

	afresh("the agent, once, if its first run fails before kubelet starts", func(t *testing.T) {
		j.WriteFile(t, layer, failsBeforeKubelet)
		j.fails(t, "step hook-fail")
		j.deleteToken(t)
		j.Run(t, "rm", layer)
		j.run(t, j.pasted()...)
		j.assertJoined(t)
		j.assertAskedBy(t, "agent")
	})

	afresh("the agent, which stores no key before the guard against a copied disk", func(t *testing.T) {
		j.WriteFile(t, layer,
			"hooks: [{name: fail, after: [certificate-request], before: [identity-guard], command: ['false']}]")
		j.fails(t, "step hook-fail")
		j.assertAskedBy(t, "agent")
		if keys := j.Shell(t, "find /var/lib/kubelet -name '*kubelet-client*'"); keys != "" {
			t.Errorf("the node has %s", keys)
		}
	})

	afresh("kubelet, at a later join, whose key outlasts a change that is undone", func(t *testing.T) {
		j.run(t, j.pasted()...)
		j.Shell(t, "systemctl stop kubelet; rm /var/lib/kubelet/pki/kubelet-client* /var/lib/kubelet/kubeconfig")
		j.WriteFile(t, layer, "hooks: [{name: fail, after: [tls-bootstrap], command: ['false']}]")
		j.fails(t, "rolled back")
		j.deleteToken(t)
		j.Run(t, "rm", layer)
		j.run(t, j.pasted()...)
		j.assertJoined(t)
		j.assertAskedBy(t, "agent", "kubelet")
	})

	afresh("kubelet, after a run of other steps, since there is then a revision to go back to", func(t *testing.T) {
		j.run(t, j.pasted("--only", "pod-isolation")...)
		j.run(t, j.pasted()...)
		j.assertJoined(t)
		j.assertAskedBy(t, "kubelet")
	})

	afresh("nobody, if a later join is undone before kubelet starts", func(t *testing.T) {
		keys := func() string { return j.Shell(t, "cd /var/lib/kubelet/pki; readlink *current.pem; sha256sum *") }
		j.run(t, j.pasted()...)
		before := keys()
		j.WriteFile(t, layer, failsBeforeKubelet+"\nnode: {name: "+j.Name+"-b}")
		j.fails(t, "rolled back")
		if after := keys(); after != before {
			t.Errorf("kubelet had\n%s\nand has\n%s", before, after)
		}
		j.assertAskedBy(t, "agent")
	})

	afresh("kubelet, if it does not rotate", func(t *testing.T) {
		j.WriteFile(t, layer, "kubelet: {config: {rotateCertificates: false}}")
		j.run(t, j.pasted()...)
		j.assertJoined(t)
		j.assertAskedBy(t, "kubelet")
	})

	afresh("kubelet, if the cluster refuses the agent's request", func(t *testing.T) {
		j.refuseKeyEncipherment(t)
		result := j.Exec(t, append([]string{"agent", "run"}, j.pasted()...)...)
		if result.ExitCode != 0 || !strings.Contains(result.Stderr, "kubelet will ask for its certificate itself") {
			t.Errorf("want success and a warning: %v", result)
		}
		j.assertJoined(t)
		j.assertAskedBy(t, "kubelet")
	})
}

// Left to its unit, the image's kubelet would find its config during a slow approval, and ask a second time.
func TestTheImagesKubeletWaitsForTheAgentsRequest(t *testing.T) {
	t.Parallel()
	j := newJoiner(t, lab.NodeOptions{UpstreamUnit: true})
	j.WriteFile(t, "/etc/systemd/system/kubelet.service.d/20-one-try.conf", "[Service]\nRestartSec=1h\n")
	j.WriteFile(t, lab.ConfigDir+"/config.d/50-hook.yaml", `hooks: [{name: look, after: [certificate-request],
  before: [kubelet], command: [sh, -c, 'systemctl show --property=SubState --value kubelet >/run/state']}]`)
	j.Boot(t)
	lab.Eventually(t, "kubelet to fail", func() error {
		return errUnless(j.Run(t, "systemctl", "show", "--property=SubState", "--value", "kubelet") == "auto-restart\n")
	})
	j.run(t, j.pasted()...)
	j.assertJoined(t)
	j.assertAskedBy(t, "agent")
	if state := j.ReadFile(t, "/run/state"); state == "auto-restart\n" {
		t.Error("kubelet was still being restarted")
	}
}

func (j *joiner) fails(t *testing.T, words string) {
	t.Helper()
	result := j.Exec(t, append([]string{"agent", "run"}, j.pasted()...)...)
	if result.ExitCode == 0 || !strings.Contains(result.String(), words) {
		t.Fatalf("want a failure with %q: %v", words, result)
	}
}

// versionLayer returns the path of a layer for a folder, which has no kubelet to take the version from.
func (j *joiner) versionLayer(t *testing.T) string {
	t.Helper()
	j.WriteFile(t, "/tmp/version.yaml", "kubelet: {version: "+lab.KubernetesVersion+"}")
	return "/tmp/version.yaml"
}

// refuseKeyEncipherment has the cluster refuse the node a usage that the agent asks for, and today's kubelet does not.
func (j *joiner) refuseKeyEncipherment(t *testing.T) {
	t.Helper()
	user := "system:bootstrap:" + j.token[:6]
	j.cluster.Apply(t, fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy,
	metadata: {name: %[1]s}, spec: {
		matchConstraints: {resourceRules: [{apiGroups: [certificates.k8s.io], apiVersions: [v1], operations: [CREATE],
			resources: [certificatesigningrequests]}]},
		validations: [{expression: "object.spec.username != '%[2]s' || !('key encipherment' in object.spec.usages)"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s},
	spec: {policyName: %[1]s, validationActions: [Deny]}}`, j.Name, user))

	key := must.Value(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	request := base64.StdEncoding.EncodeToString(must.Value(certutil.MakeCSR(key, &pkix.Name{}, nil, nil)))
	probe := `{"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": "probe"},
		"spec": {"signerName": "lab.invalid/none", "usages": ["key encipherment"], "request": "` + request + `"}}`
	lab.Eventually(t, "the policy to be in force", func() error {
		result := j.cluster.Exec(t, probe, lab.KubernetesBinary(t, lab.KubernetesVersion, "kubectl"),
			"--kubeconfig", j.cluster.Kubeconfig, "--cache-dir", t.TempDir(), "--as", user, "--as-group", "system:masters",
			"create", "--dry-run=server", "--filename=-")
		if !strings.Contains(result.Stderr, "ValidatingAdmissionPolicy") {
			return fmt.Errorf("kubectl create: %v", result)
		}
		return nil
	})
}
