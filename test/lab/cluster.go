//go:build linux

package lab

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// APIServer is the address of every lab's control plane.
const APIServer = "https://" + HostIP + ":6443"

const kubeadmConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: ` + HostIP + `}
nodeRegistration: {name: control-plane, criSocket: "unix:///run/containerd/containerd.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v` + KubernetesVersion + `
encryptionAlgorithm: ECDSA-P256
networking: {serviceSubnet: 10.0.0.0/16}
`

// Cluster is a network with etcd, kube-apiserver, kube-controller-manager and kube-scheduler, set up as kubeadm
// init would. It has no cloud controller, so a node keeps the taint that waits for one.
type Cluster struct {
	*Network
	*API
	Authority

	dir            string
	apiServerFlags string
	daemons        []*daemon
	apiServer      *daemon
}

// NewCluster starts a cluster that lasts as long as the test.
func NewCluster(t TB) *Cluster {
	t.Helper()
	return NewClusterWith(t)
}

// NewClusterWith is NewCluster with more flags for the API server. They may hold no spaces.
func NewClusterWith(t TB, apiServerFlags ...string) *Cluster {
	t.Helper()
	c := &Cluster{Network: NewNetwork(t), apiServerFlags: strings.Join(apiServerFlags, " ")}
	c.dir = newDir(t, "cluster")
	t.Cleanup(c.Stop)

	// The uploaded config must name the default folder, since joining nodes look for it on their own disks.
	local, uploaded := c.path("local.yaml"), c.path("uploaded.yaml")
	localConfig := kubeadmConfig + "certificatesDir: " + c.path("pki") + "\n"
	must(t, os.WriteFile(local, []byte(localConfig), 0o600), "write kubeadm's config")
	must(t, os.WriteFile(uploaded, []byte(kubeadmConfig), 0o600), "write kubeadm's config")
	c.Authority = NewAuthority(t)
	must(t, os.Mkdir(c.path("pki"), 0o700), "make a folder")
	must(t, os.WriteFile(c.path("pki/ca.crt"), []byte(c.CA), 0o600), "write the CA")
	must(t, os.WriteFile(c.path("pki/ca.key"), []byte(c.CAKey), 0o600), "write the CA")
	c.kubeadm(t, "init", "phase", "certs", "all", "--config", local)
	c.kubeadm(t, "init", "phase", "kubeconfig", "super-admin", "--config", local, "--kubeconfig-dir", c.dir)
	c.API = c.Connect(t, c.path("super-admin.conf"))
	c.hasScheduler = true

	c.Start(t)
	c.Kubectl(t, "create", "clusterrolebinding", "kubeadm:cluster-admins",
		"--clusterrole=cluster-admin", "--group=kubeadm:cluster-admins")
	c.kubeadm(t, "init", "phase", "upload-config", "kubeadm", "--config", uploaded, "--kubeconfig", c.Kubeconfig)
	c.kubeadm(t, "init", "phase", "bootstrap-token", "--config", uploaded, "--kubeconfig", c.Kubeconfig)
	c.uploadKubeletConfig(t, uploaded)
	return c
}

// uploadKubeletConfig runs a phase that ends by annotating the control plane's Node, which the lab lacks.
func (c *Cluster) uploadKubeletConfig(t TB, config string) {
	t.Helper()
	c.Apply(t, "{apiVersion: v1, kind: Node, "+
		"metadata: {name: control-plane, labels: {kubernetes.io/hostname: control-plane}}}")
	c.kubeadm(t, "init", "phase", "upload-config", "kubelet", "--config", config, "--kubeconfig", c.Kubeconfig)
	c.Kubectl(t, "delete", "node", "control-plane")
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *Cluster) kubeadm(t TB, args ...string) string {
	t.Helper()
	result := c.Exec(t, "", append([]string{KubernetesBinary(t, KubernetesVersion, "kubeadm")}, args...)...)
	if result.ExitCode != 0 {
		t.Fatalf("kubeadm %q: %v", args, result)
	}
	return result.Stdout
}

// Start starts the control plane after Stop, with its data intact.
func (c *Cluster) Start(t TB) {
	t.Helper()
	c.start(t, filepath.Join(Debian13.unpack(t, "etcd-server"), "usr/bin/etcd"), `--data-dir=etcd --logger=zap
		--listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379
		--listen-peer-urls=http://127.0.0.1:2380`)
	c.StartAPIServer(t)
	c.start(t, KubernetesBinary(t, KubernetesVersion, "kube-controller-manager"), `--kubeconfig=super-admin.conf
		--controllers=bootstrapsigner,tokencleaner,csrapproving,csrsigning,serviceaccount
		--controllers=root-ca-cert-publisher,nodelifecycle,clusterrole-aggregation,namespace
		--cluster-signing-cert-file=pki/ca.crt --cluster-signing-key-file=pki/ca.key --root-ca-file=pki/ca.crt
		--service-account-private-key-file=pki/sa.key --leader-elect=false --secure-port=0`)
	c.start(t, KubernetesBinary(t, KubernetesVersion, "kube-scheduler"),
		"--kubeconfig=super-admin.conf --leader-elect=false --secure-port=0")
	c.waitFor(t, "/api/v1/namespaces/default/serviceaccounts/default")
}

// StartAPIServer starts the API server after KillAPIServer, and waits until it is ready.
func (c *Cluster) StartAPIServer(t TB) {
	t.Helper()
	program := KubernetesBinary(t, KubernetesVersion, "kube-apiserver")
	c.apiServer = c.start(t, program, `--etcd-servers=http://127.0.0.1:2379
		--advertise-address=`+HostIP+` --service-cluster-ip-range=10.0.0.0/16 --allow-privileged --profiling=false
		--authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction --enable-bootstrap-token-auth
		--client-ca-file=pki/ca.crt --tls-cert-file=pki/apiserver.crt --tls-private-key-file=pki/apiserver.key
		--kubelet-client-certificate=pki/apiserver-kubelet-client.crt --kubelet-client-key=pki/apiserver-kubelet-client.key
		--kubelet-preferred-address-types=InternalIP --service-account-issuer=https://kubernetes.default.svc
		--service-account-key-file=pki/sa.pub --service-account-signing-key-file=pki/sa.key `+c.apiServerFlags)
	c.waitFor(t, "/readyz")
}

// KillAPIServer leaves the rest of the control plane running.
func (c *Cluster) KillAPIServer() {
	c.apiServer.kill()
	c.daemons = slices.DeleteFunc(c.daemons, func(d *daemon) bool { return d == c.apiServer })
}

func (c *Cluster) start(t TB, program, flags string) *daemon {
	t.Helper()
	cmd := command(context.Background(), append([]string{program}, strings.Fields(flags)...)...)
	cmd.Dir = c.dir
	cmd.Env = append(cmd.Env, "ETCD_UNSUPPORTED_ARCH=arm64", lazyGC)
	d, err := c.ns.start(cmd, c.path(filepath.Base(program)+".log"))
	must(t, err, "start "+program)
	c.daemons = append(c.daemons, d)
	return d
}

func (c *Cluster) waitFor(t TB, path string) {
	t.Helper()
	Eventually(t, "the control plane", func() error {
		for _, d := range c.daemons {
			d.mustBeRunning(t)
		}
		_, err := c.request(http.MethodGet, path, nil)
		return err
	})
}

// Stop kills the control plane.
func (c *Cluster) Stop() {
	for _, d := range c.daemons {
		d.kill()
	}
	c.daemons = nil
}

// JoinCommand makes a bootstrap token, and returns the words of the "kubeadm join" line that kubeadm
// prints for it: the endpoint is [2], the token [4] and the CA's hash [6]. The token works at once.
func (c *Cluster) JoinCommand(t TB) []string {
	t.Helper()
	words := strings.Fields(c.kubeadm(t, "token", "create", "--print-join-command", "--kubeconfig", c.Kubeconfig))
	id, _, _ := strings.Cut(words[4], ".")
	c.Kubectl(t, "wait", "--namespace=kube-public", "configmap/cluster-info", "--timeout=2m",
		"--for=jsonpath={.data.jws-kubeconfig-"+id+"}")
	return words
}
