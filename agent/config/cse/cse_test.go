package cse

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/secret"
)

const laterRelease = " ENABLE_MULTIPLE_STANDARD_LOAD_BALANCERS=false "

func defaults(lines string) map[string]string {
	return map[string]string{defaultsPath: lines + "\n#EOF\n"}
}

func assertEqual[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestKubeletIsDescribedAsItsUnitStartsIt(t *testing.T) {
	const lines = `KUBELET_CONFIG=--cloud-config= --eviction-hard=memory.available<750Mi,nodefs.available<10% ` +
		`--v=4 --max_pods 30 --node-labels=extra=1
KUBELET_NODE_LABELS="agentpool=pool1,node-role.kubernetes.io/agent="
# KUBELET_REGISTER_NODE=--register-node=false
KUBELET_REGISTER_SCHEDULABLE=true
KUBELET_REGISTER_WITH_TAINTS=--register-with-taints=a=b:NoSchedule,\
c:NoExecute`
	const unit = `[Service]
ExecStartPre=/bin/bash /opt/azure/containers/kubelet.sh --not-a-flag
ExecStart=/opt/kubelet \
        --enable-server \
        --node-labels="${KUBELET_NODE_LABELS}" \
        --v=2 --container-runtime=remote \
        $KUBELET_CONFIG \
        $KUBELET_REGISTER_NODE $KUBELET_REGISTER_WITH_TAINTS
`
	wantNode := config.Node{
		Labels: map[string]string{"agentpool": "pool1", "node-role.kubernetes.io/agent": "", "extra": "1"},
		Taints: []string{"a=b:NoSchedule", "c:NoExecute"},
	}
	want := config.Kubelet{Version: "1.18.8", WaitFor: config.WaitRegistered, Unmanaged: true, Flags: map[string]string{
		"--cloud-config": "", "--eviction-hard": "memory.available<750Mi,nodefs.available<10%", "--v": "4",
		"--max-pods":          "30",
		"--container-runtime": "docker",
	}}
	const pairs = "KUBERNETES_VERSION=1.18.8-azs CONTAINER_RUNTIME=docker"
	node := newNode(t, workerFiles(), defaults(lines))
	cfg := node.loadValid(pairs)
	assertEqual(t, "without the unit", want, cfg.Kubelet)
	assertEqual(t, "without the unit", wantNode, cfg.Node)

	want.Path, want.Flags["--enable-server"], want.Flags["--container-runtime"] = "/opt/kubelet", "true", "remote"
	for _, ending := range []string{"\n", "\r\n"} {
		node.write(unitPath, strings.ReplaceAll(unit, "\n", ending))
		node.write(defaultsPath, "\ufeff"+strings.ReplaceAll(defaults(lines)[defaultsPath], "\n", ending))
		cfg = node.loadValid(pairs)
		assertEqual(t, "with the unit", want, cfg.Kubelet)
		assertEqual(t, "with the unit", wantNode, cfg.Node)
	}
}

func TestBothSignalsForAzureJSON(t *testing.T) {
	const (
		external = "--cloud-provider=external"
		optedOut = "--cloud-provider= --cloud-config= --azure-container-registry-config="
	)
	for name, tc := range map[string]struct {
		flags string
		files map[string]string
		want  config.WriteMode
	}{
		"no signal":                      {external, nil, config.WriteNever},
		"the stub":                       {external, map[string]string{azureJSONPath: "#EOF\n"}, config.WriteAlways},
		"the stub, emptied by a script":  {optedOut, map[string]string{azureJSONPath: ""}, config.WriteAlways},
		"the stub, replaced":             {external, map[string]string{azureJSONPath: "{}"}, config.WriteAlways},
		"needs_azure.json":               {optedOut, map[string]string{needsCloudPath: "#EOF\n"}, config.WriteAlways},
		"opted out":                      {optedOut, nil, config.WriteNever},
		"opted out since":                {optedOut, map[string]string{azureJSONPath: "{}"}, config.WriteNever},
		"opted out, with flags now gone": {"--cloud-provider=", map[string]string{azureJSONPath: "{}"}, config.WriteNever},
	} {
		cfg, findings := newNode(t, workerFiles(), defaults("KUBELET_CONFIG="+tc.flags), tc.files).load("")
		assertEqual(t, name, tc.want, cfg.CloudProvider.Write)
		assertEqual(t, name+": a warning of the file that stays", tc.want == config.WriteNever && tc.files != nil,
			len(findings) > 0)
	}
	_, findings := newNode(t, workerFiles(), defaults("KUBELET_CONFIG=--cloud-config="+azureJSONPath)).load("")
	if warnings := findings.Warnings(); len(warnings) != 1 ||
		!strings.Contains(warnings[0].Message, "cloudProvider.write: always") {
		t.Errorf("a kubelet that reads a file with no signal gave %v", findings)
	}
}

func TestNetwork(t *testing.T) {
	for pairs, want := range map[string]config.Network{
		"NETWORK_PLUGIN=kubenet CONTAINER_RUNTIME=containerd" + laterRelease: {Plugin: "kubenet", RemoveDockerBridge: true},
		"NETWORK_PLUGIN=azure":                                               {Plugin: "azure"},
		"NETWORK_PLUGIN=azure NETWORK_MODE=transparent":                      {Plugin: "azure", Mode: "transparent"},
		"NETWORK_PLUGIN=azure NETWORK_MODE=transparent NETWORK_POLICY=azure": {Plugin: "azure", Policy: "azure"},
		"NETWORK_PLUGIN=azure NETWORK_MODE=bridge NETWORK_POLICY=calico": {
			Plugin: "azure", Mode: "transparent", Policy: "calico",
		},
		"NETWORK_PLUGIN=azure" + laterRelease:                             {Plugin: "azure", Mode: "transparent"},
		"NETWORK_PLUGIN=azure NETWORK_MODE=bridge" + laterRelease:         {Plugin: "azure", Mode: "bridge"},
		"NETWORK_PLUGIN=flannel NETWORK_MODE=bridge IS_IPV6_ENABLED=true": {Plugin: "flannel", DHCPv6: true},
	} {
		assertEqual(t, pairs, want, newNode(t, workerFiles()).loadValid(pairs).Network)
	}
}

func TestHostSettings(t *testing.T) {
	node := newNode(t, workerFiles(),
		map[string]string{sysctlPath: "# tuned\nnet.core.somaxconn = 16384\nnet.ipv4.tcp_rmem=1 2 3\n#EOF\n"})
	cfg := node.loadValid("ADMINUSER=azureuser AUDITD_ENABLED=false GPU_NODE=true" + laterRelease)
	assertEqual(t, "host", config.Host{
		AdminUser: "azureuser", Journal: config.Journal{ForwardToSyslog: true}, RPC: true, Auditd: new(false), Chrony: true,
		Monitors: true, GPU: true,
	}, cfg.Host)
	assertEqual(t, "sysctls", map[string]string{"net.core.somaxconn": "16384", "net.ipv4.tcp_rmem": "1 2 3"}, cfg.Sysctls)
}

func masterPairs() string {
	pairs := "MASTER_NODE=false ENABLE_AGGREGATED_APIS=True KUBECONFIG_SERVER=https://example.com MASTER_FQDN=prefix"
	for _, name := range []string{"CA_PRIVATE_KEY", "APISERVER_PRIVATE_KEY", "ETCD_SERVER_PRIVATE_KEY",
		"ETCD_CLIENT_PRIVATE_KEY", "KUBECONFIG_KEY"} {
		pairs += " " + name + "=" + keyVariable(name)
	}
	for _, name := range []string{"APISERVER_PUBLIC_KEY", "ETCD_SERVER_CERTIFICATE", "ETCD_CLIENT_CERTIFICATE",
		"KUBECONFIG_CERTIFICATE"} {
		pairs += " " + name + "=" + certVariable(name)
	}
	return pairs + " ETCD_PEER_CERTIFICATES=[" + certVariable("0") + "," + certVariable("1") + "]" +
		` ETCD_PEER_PRIVATE_KEYS=["` + keyVariable("0") + `","` + keyVariable("1") + `"]`
}

func TestControlPlane(t *testing.T) {
	node := newNode(t, workerFiles(), map[string]string{
		kubeconfigPath: kubeconfigFor(serverPlaceholder), etcdSetupPath: "#EOF\n",
		addonsDir + "azure-policy-deployment.yaml": "",
		"/etc/systemd/system/label-nodes.service":  "", "/lib/systemd/system/kms.service": "",
	})
	cfg := node.loadValid(masterPairs())
	plane := cfg.ControlPlane
	if cfg.Role != config.RoleControlPlane || cfg.Cluster.APIServer != "" ||
		cfg.CloudProvider.Write != config.WriteAlways ||
		!plane.Etcd.Unmanaged || len(plane.Etcd.Members) != 2 || !plane.Aggregation.Enabled || !plane.Addons.AzurePolicy ||
		plane.KMSService != "" {
		t.Fatalf("got %+v", cfg)
	}
	assertEqual(t, "services", []string{"label-nodes"}, plane.Services)
	assertEqual(t, "the second member's key", keyVariable("1"), content(t, plane.Etcd.Members[1].PeerKey))
	assertEqual(t, "the second member's certificate", certVariable("1"), content(t, plane.Etcd.Members[1].PeerCert))
	assertEqual(t, "the CA's key", keyVariable("CA_PRIVATE_KEY"), content(t, plane.CAKey))
	if view, _ := cfg.View().YAML(); strings.Contains(string(view), secret.Mask) ||
		!strings.Contains(string(view), "{env: ETCD_PEER_PRIVATE_KEY_1}") {
		t.Errorf("the view does not refer to each key:\n%s", view)
	}

	plane = node.loadValid(masterPairs() +
		" COSMOS_URI=etcd.example.com KMS_PROVIDER_VAULT_NAME=vault NO_OUTBOUND=true").ControlPlane
	if plane.Etcd.IsLocal() || plane.Etcd.Endpoints[0] != "https://etcd.example.com:2379" || plane.KMSService != "kms" ||
		!plane.SkipAPIWait {
		t.Errorf("got %+v", plane)
	}
}

func TestBadVariablesAreAllNamedBeforeAnyWait(t *testing.T) {
	_, err := newNode(t).awaitNow(variables(masterPairs() +
		" CLOUDPROVIDER_BACKOFF_RETRIES=six GPU_NODE=maybe VM_TYPE=big ETCD_PEER_PRIVATE_KEYS=[a] " +
		"AUTHENTICATION_METHOD=client_certificate " + clientSecret + "=hunter2"))
	for _, want := range []string{
		"CLOUDPROVIDER_BACKOFF_RETRIES: must be a whole number", "GPU_NODE: must be true or false", "VM_TYPE: must be one of",
		"ETCD_PEER_PRIVATE_KEYS: has 1 entries", clientSecret + ": must be base64",
	} {
		if fault.CodeOf(err) != fault.Usage || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheClientKey(t *testing.T) {
	node := newNode(t, workerFiles())
	for value, want := range map[string]string{"": clientKey + " is empty or not set",
		"hunter2": clientKey + ": not PEM"} {
		if _, findings := node.load(clientKey + "=" + value); findings.Err() == nil ||
			!strings.Contains(findings.Err().Error(), want) {
			t.Errorf("got %v, want %q", findings, want)
		}
	}
	node.write(node.Paths.ClientKey, block("RSA PRIVATE KEY", "kubelet"))
	assertEqual(t, "on a provisioned node", config.Value{File: node.Paths.ClientKey},
		node.loadValid(clientKey+"=").Credentials.ClientKey)
}

func TestAKubeconfigWithNoServerIsNamed(t *testing.T) {
	_, findings := newNode(t, workerFiles(), map[string]string{kubeconfigPath: "kind: Config\n#EOF\n"}).load("")
	if err := findings.Err(); err == nil || !strings.Contains(err.Error(), kubeconfigPath+": is not a kubeconfig") {
		t.Errorf("got %v", err)
	}
}
