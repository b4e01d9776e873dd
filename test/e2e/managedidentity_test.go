//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/standin"
)

// The subtests share a node.
func TestJoinByManagedIdentity(t *testing.T) {
	t.Parallel()
	j := newIdentityJoiner(t, lab.NodeOptions{})
	// What kubeadm grants to nodes is not to be what lets this one read kubelet-config.
	j.cluster.Kubectl(t, "delete", "rolebinding", "--namespace=kube-system", "kubeadm:kubelet-config")

	t.Run("another identity, tenant or audience is refused by name", func(t *testing.T) {
		const other = "77777777-7777-7777-7777-777777777777"
		as := func(change func(*standin.Identity)) {
			identity := j.identity
			change(&identity)
			j.IMDS.SetIdentities(identity)
		}
		as(func(identity *standin.Identity) { identity.ObjectID = other })
		j.refused(t, "", nil, 63, `does not admit the identity "`+other)
		as(func(identity *standin.Identity) { identity.Tenant = other })
		j.refused(t, "", nil, 63, `does not admit the tenant "`+other)
		j.IMDS.SetIdentities(j.identity)
		j.refused(t, "---\ndiscovery: {managedIdentity: {audience: api://other}}", nil, 63,
			`does not admit the audience "api://other"`)
		if files := j.filesWithSecret(t); len(files) > 0 {
			t.Errorf("a token is in %q", files)
		}
	})

	t.Run("it joins, and keeps no token", func(t *testing.T) {
		j.run(t)
		j.assertJoined(t)
		requester := j.cluster.Kubectl(t, "get", "csr", "--output=jsonpath={.items[*].spec.username}")
		if requester != "azure-node-agent:identity:"+j.identity.ObjectID {
			t.Errorf("the certificate was asked for by %q", requester)
		}
		if config := j.ReadFile(t, "/etc/kubernetes/discovery.json"); !strings.Contains(config, "clusterDNS") {
			t.Errorf("the cluster's kubelet-config was not read:\n%s", config)
		}
		issued := j.entra.Issued()
		j.assertRunChangesNothing(t)
		if len(j.entra.Issued()) > len(issued) || !strings.HasPrefix(issued[0], j.secret) {
			t.Error("a node that has joined asked for a token, or the search for tokens would find none")
		}
	})

	t.Run("a pod can use kubeadm's paths, each mounted alone", func(t *testing.T) {
		j.cluster.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: add-on}, spec: {nodeName: %s,
			restartPolicy: Never, automountServiceAccountToken: false, tolerations: [{operator: Exists}],
			containers: [{name: main, image: %q, imagePullPolicy: Never, command: [/bin/busybox, cat, /ca.crt, /kubelet.conf],
				volumeMounts: [{name: ca, mountPath: /ca.crt}, {name: conf, mountPath: /kubelet.conf}]}],
			volumes: [{name: ca, hostPath: {path: /etc/kubernetes/pki/ca.crt, type: File}},
				{name: conf, hostPath: {path: %s, type: File}}]}}`, j.Name, lab.BusyboxImage, kubeadmKubeconfig))
		j.cluster.Kubectl(t, "wait", "pod/add-on", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=2m")
		kubeconfig, startsWithCA := strings.CutPrefix(j.cluster.PodLog(t, "add-on"), j.cluster.CA)
		// This kubectl has none of the node's files.
		who := j.cluster.Exec(t, kubeconfig, lab.KubernetesBinary(t, lab.KubernetesVersion, "kubectl"),
			"--kubeconfig=/dev/stdin", "--cache-dir", t.TempDir(), "auth", "whoami")
		if !startsWithCA || !strings.Contains(who.Stdout, "system:node:"+j.Name) {
			t.Errorf("the pod has no CA, or with its kubeconfig: %v", who)
		}
	})

	t.Run("the daemon joins again after a lapse, with a version 2 token", func(t *testing.T) {
		j.entra.RequestVersion2("api://"+clusterApplication, clusterApplication)
		j.Run(t, "systemctl", "enable", daemonUnit)
		j.expireCertificate(t, time.Now().Add(-time.Hour))
		copied := j.ReadFile(t, kubeadmKubeconfig)
		j.Reboot(t)
		j.cluster.WaitReady(t, j.Node)
		lab.Eventually(t, "the daemon's run to end", func() error {
			return errUnless(j.savedReport(t).Result == "succeeded" && !j.Exists(t, bootstrapKubeconfig))
		})
		j.assertJoined(t)
		if j.clientCertificate(t).Leaf.NotAfter.Before(time.Now()) || j.ReadFile(t, kubeadmKubeconfig) == copied {
			t.Error("kubelet's certificate, or its copy, is still the old one")
		}
		j.Run(t, "systemctl", "disable", "--now", daemonUnit)
	})

	t.Run("a discovery file's credential plugin joins it too", func(t *testing.T) {
		j.Run(t, "agent", "reset", "--yes")
		j.cluster.Kubectl(t, "delete", "node", j.Name)
		if j.Exists(t, kubeadmKubeconfig) {
			t.Errorf("a reset has left %s", kubeadmKubeconfig)
		}
		issued := j.entra.Issued()
		j.WriteFile(t, "/srv/login", `#!/bin/sh
[ "$1 $POOL" = "get pool1" ] && echo "$PPID" >>/run/callers && echo '{"kind": "ExecCredential",
"apiVersion": "client.authentication.k8s.io/v1", "status": {"token": "`+issued[len(issued)-1]+`"}}'`)
		j.Run(t, "chmod", "700", "/srv/login")
		j.WriteFile(t, "/srv/cluster.conf", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: x,
clusters: [{name: c, cluster: {server: %q, certificate-authority: %s/ca.crt}}],
contexts: [{name: x, context: {cluster: c, user: u}}],
users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: ./login, args: [get],
	env: [{name: POOL, value: pool1}], interactiveMode: Never}}}]}`, lab.APIServer, lab.ConfigDir))
		j.Run(t, "rm", lab.ConfigDir+"/config.yaml")
		j.run(t, "--discovery-file", "/srv/cluster.conf")
		j.assertJoined(t, "/srv/login")

		// Where kubelet is the one to ask, it runs the plugin itself.
		j.Run(t, "rm", kubeletClientPEM)
		j.run(t, "--discovery-file", "/srv/cluster.conf", "--skip", "certificate-request")
		j.assertJoined(t, "/srv/login")
		j.Run(t, "grep", "--line-regexp", j.MainPID(t, "kubelet"), "/run/callers")
	})
}
