package steps

import (
	"cmp"
	"context"
	"os/user"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"azure-node-agent/agent/pki"
	"azure-node-agent/agent/resource"
)

const stepControlPlaneKeys = "control-plane-keys"

func controlPlaneKeysStep() step {
	return step{
		name:    stepControlPlaneKeys,
		summary: "Write the keys of the CA, the API server and etcd, and the admin's kubeconfig",
		needs:   []string{stepFiles},
		before:  []string{stepKubelet},
		plan:    onControlPlane(planControlPlaneKeys),
	}
}

func planControlPlaneKeys(ctx context.Context, in *inputs) (resource.Plan, error) {
	keys, err := in.controlPlaneKeys(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	var plan resource.Plan
	add := func(name string, pair keyPair, keyOwner string) {
		if pair.isSet() {
			plan.Add(resource.File{Path: in.certPath(name + ".key"), Content: pair.key, Mode: 0o600, Owner: keyOwner},
				resource.File{Path: in.certPath(name + ".crt"), Content: pair.cert, Mode: 0o644, Show: pki.DescribeFully})
		}
	}
	// Their certificates belong to the certificates step.
	if keys.ca.isSet() {
		plan.Add(resource.File{Path: in.certPath("ca.key"), Content: keys.ca.key, Mode: 0o600})
	}
	if keys.apiServer.isSet() {
		plan.Add(resource.File{Path: in.certPath("apiserver.key"), Content: keys.apiServer.key, Mode: 0o600})
	}

	cluster, owner := in.Config.ControlPlane.Etcd, ""
	if cluster.IsLocal() {
		owner = etcdUser
		plan.Add(resource.User{Name: etcdUser, System: true, NeverExpires: true})
		add(keys.peerName, keys.etcdPeer, owner)
	}
	// Etcd reads its own certificates anew for each connection, and its CA only when it starts.
	add("etcdserver", keys.etcdServer, owner)
	add("etcdclient", keys.etcdClient, "")
	switch ca := (resource.File{Path: in.certPath(etcdCAFile), Content: keys.etcdCA, Mode: 0o644, Show: pki.DescribeFully}); {
	case cluster.IsLocal() && !cluster.Unmanaged:
		ca.Restarts = []string{etcdService}
		plan.Add(ca)
	case cluster.CA.IsSet():
		plan.Add(ca)
	}

	if err := addAdminKubeconfig(ctx, in, keys, &plan); err != nil {
		return resource.Plan{}, err
	}
	if len(plan.Resources) == 0 {
		return resource.Skip("controlPlane gives no key to write"), nil
	}
	return plan, nil
}

func addAdminKubeconfig(ctx context.Context, in *inputs, keys *controlPlaneKeys, plan *resource.Plan) error {
	admin, account := in.Config.ControlPlane.Admin, in.Config.Host.AdminUser
	if account == "" || !keys.admin.isSet() {
		return nil
	}
	server, err := in.ownAPIServer(ctx)
	if err != nil {
		return err
	}
	name := cmp.Or(admin.ClusterName, "kubernetes")
	content, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: cmp.Or(admin.Server, server), CertificateAuthorityData: keys.ca.cert}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name + "-admin": {ClientCertificateData: keys.admin.cert, ClientKeyData: keys.admin.key}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name + "-admin"}},
		CurrentContext: name,
	})
	dir := in.Host.Join(in.homeOf(account), ".kube")
	plan.Add(resource.Directory{Path: dir, Mode: 0o700, Owner: account},
		resource.File{Path: dir + "/config", Content: content, Mode: 0o600, Owner: account, Show: outlineKubeconfig})
	return err
}

func (in *inputs) homeOf(account string) string {
	if in.Host.Live() {
		if found, err := user.Lookup(account); err == nil && in.Host.IsAbs(found.HomeDir) {
			return found.HomeDir
		}
	}
	if account == "root" {
		return "/root"
	}
	return "/home/" + account
}
