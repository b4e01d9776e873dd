package controlplane

import (
	"cmp"
	"context"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"azure-node-agent/agent/pki"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/controlplane/etcd"
	"azure-node-agent/steps/step"
)

const stepControlPlaneKeys = "control-plane-keys"

func (s *Steps) Keys() step.Step {
	return step.Step{
		Name:    stepControlPlaneKeys,
		Summary: "Write the keys of the CA, the API server and etcd, and the admin's kubeconfig",
		Needs:   []string{step.Files},
		Before:  []string{step.Kubelet},
		Only:    step.OnControlPlane,
		Plan:    s.planControlPlaneKeys,
	}
}

func (s *Steps) planControlPlaneKeys(ctx context.Context) (resource.Plan, error) {
	keys, err := s.controlPlaneKeys(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	var plan resource.Plan
	addKey := func(name string, pair keyPair, owner string) {
		if pair.key != nil {
			plan.Add(resource.File{Path: s.CertPath(name + ".key"), Content: pair.key, Mode: 0o600, Owner: owner})
		}
	}
	addPair := func(name string, pair keyPair, keyOwner string) {
		if pair.key != nil {
			addKey(name, pair, keyOwner)
			plan.Add(s.certFile(name+".crt", pair.cert))
		}
	}
	// Their certificates belong to the certificates step.
	addKey("ca", keys.ca, "")
	addKey("apiserver", keys.apiServer, "")

	cluster, owner := s.Config.ControlPlane.Etcd, ""
	if cluster.IsLocal() {
		owner = etcdUser
		plan.Add(resource.User{Name: etcdUser, System: true, NeverExpires: true})
		addPair(keys.member.PeerFile(), keys.etcdPeer, owner)
	}
	// Etcd reads its own certificates anew for each connection, and its CA only when it starts.
	addPair(etcd.ServerFile, keys.etcdServer, owner)
	addPair("etcdclient", keys.etcdClient, "")
	ca := s.certFile(etcd.CAFile, keys.etcdCA.cert)
	switch {
	case cluster.IsLocal() && !cluster.Unmanaged:
		ca.Restarts = []string{etcdService}
		plan.Add(ca)
		if keys.member.SharesClusterCA {
			if err := s.addEtcdClients(keys, &plan); err != nil {
				return resource.Plan{}, err
			}
		}
	case cluster.CA.IsSet():
		plan.Add(ca)
	}

	if err := s.addAdminKubeconfig(ctx, keys, &plan); err != nil {
		return resource.Plan{}, err
	}
	if len(plan.Resources) == 0 {
		return resource.Skip("controlPlane gives no key to write"), nil
	}
	return plan, nil
}

func (s *Steps) certFile(name string, content []byte) resource.File {
	return resource.File{Path: s.CertPath(name), Content: content, Mode: 0o644, Show: pki.DescribeFully}
}

// readFromCertDir returns nil for a file that cannot be read.
func (s *Steps) readFromCertDir(name string) []byte {
	content, _ := s.Host.Files.ReadFile(s.CertPath(name))
	return content
}

func (s *Steps) addAdminKubeconfig(ctx context.Context, keys *controlPlaneKeys, plan *resource.Plan) error {
	admin, account := s.Config.ControlPlane.Admin, s.Config.Host.AdminUser
	if account == "" || keys.admin.key == nil {
		return nil
	}
	server, err := s.ownAPIServer(ctx)
	if err != nil {
		return err
	}
	name, dir := cmp.Or(admin.ClusterName, "kubernetes"), s.Host.Join(s.homeOf(account), ".kube")
	file, err := step.KubeconfigFile(dir+"/config", name, name+"-admin",
		clientcmdapi.Cluster{Server: cmp.Or(admin.Server, server), CertificateAuthorityData: keys.ca.cert},
		clientcmdapi.AuthInfo{ClientCertificateData: keys.admin.cert, ClientKeyData: keys.admin.key})
	file.Owner = account
	plan.Add(resource.Directory{Path: dir, Mode: 0o700, Owner: account}, file)
	return err
}

func (s *Steps) homeOf(name string) string {
	if account, _ := s.Host.Accounts.Lookup(name); s.Host.IsAbs(account.Home) {
		return account.Home
	}
	if name == "root" {
		return "/root"
	}
	return "/home/" + name
}
