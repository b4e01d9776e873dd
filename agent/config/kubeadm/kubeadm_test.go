package kubeadm_test

import (
	"testing"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/config/kubeadm"
	"azure-node-agent/test/configtest"
)

func join(version, body string) string {
	return "apiVersion: kubeadm.k8s.io/" + version + "\nkind: JoinConfiguration\n" + body
}

const joinTaints = `  taints:
  - {effect: NoSchedule, key: node.cluster.x-k8s.io/uninitialized}
  - {key: gpu, value: true, effect: NoExecute}
`

var joinVersionsOfOneNode = map[string]string{
	"v1alpha3": `token: ` + configtest.Token + `
discoveryTokenAPIServers: ["192.0.2.1:6443"]
discoveryTokenCACertHashes: [` + configtest.Pin + `]
discoveryFile: ""
discoveryTimeout: 2m0s
controlPlane: false
nodeRegistration:
  name: Node-1
  criSocket: /run/containerd/containerd.sock
  kubeletExtraArgs: {cloud-provider: external, max-pods: 30, cloud-config: ""}
` + joinTaints,
	"v1beta3": configtest.TokenDiscovery + `  tlsBootstrapToken: ` + configtest.Token + `
  timeout: 2m
patches: {}
nodeRegistration:
  name: node-1
  criSocket: unix:///run/containerd/containerd.sock
  kubeletExtraArgs: {cloud-provider: external, max-pods: "30", cloud-config: ""}
` + joinTaints,
	"v1beta4": configtest.TokenDiscovery + `  tlsBootstrapToken: ` + configtest.Token + `
timeouts: {discovery: 2m}
nodeRegistration:
  name: node-1
  criSocket: unix:///overridden.sock
  kubeletExtraArgs:
  - {name: cloud-provider, value: external}
  - {name: max-pods, value: "30"}
  - {name: cloud-config}
  - {name: container-runtime-endpoint, value: "unix:///run/containerd/containerd.sock"}
` + joinTaints,
}

func TestJoinConfigurationVersionsAgree(t *testing.T) {
	want := configtest.MustLoad(t, configtest.Header+configtest.TokenDiscovery+`  tlsBootstrapToken: `+configtest.Token+`
  timeout: 2m
node:
  name: node-1
  taints: ["node.cluster.x-k8s.io/uninitialized:NoSchedule", "gpu=true:NoExecute"]
kubelet:
  flags: {--cloud-provider: external, --max-pods: 30, --cloud-config: "",
    --container-runtime-endpoint: "unix:///run/containerd/containerd.sock"}
`)
	for version, body := range joinVersionsOfOneNode {
		t.Run(version, func(t *testing.T) {
			got, found := configtest.Load("---\n" + join(version, body))
			configtest.Findings(t, found)
			configtest.Equal(t, want, got)
		})
	}
	for _, version := range []string{"v1beta1", "v1beta2"} {
		configtest.Equal(t, want.Discovery.BootstrapToken,
			configtest.MustLoad(t, join(version, configtest.TokenDiscovery)).Discovery.BootstrapToken)
	}
}

func TestLaterChecksUseTheJoinConfigurationsNames(t *testing.T) {
	c := configtest.MustLoad(t,
		join("v1beta4", joinVersionsOfOneNode["v1beta4"]+"---\nkubelet: {flags: {cloud-config: /a}}"))
	configtest.Findings(t, config.Findings{
		c.Errorf(config.Field{"kubelet", "flags", "--max-pods"}, "x"),
		c.Errorf(config.Field{"node", "taints", "1"}, "x"),
		c.Errorf(config.Field{"discovery", "timeout"}, "x"),
		c.Errorf(config.Field{"kubelet", "flags", "--cloud-config"}, "x"),
	},
		"error: 0.yaml:15: nodeRegistration.kubeletExtraArgs[1]: x", "error: 0.yaml:20: nodeRegistration.taints[1]: x",
		"error: 0.yaml:9: timeouts.discovery: x", "error: 0.yaml:22: kubelet.flags.--cloud-config: x")
}

func TestJoinConfigurationNamesWhatItCannotHonour(t *testing.T) {
	for _, test := range [][2]string{
		{"controlPlane: {}", "error: 0.yaml:8: controlPlane: is not supported"},
		{"dryRun: true", "error: 0.yaml:8: dryRun: makes the join a dry run"},
		{"skipPhases: [preflight]", "warning: 0.yaml:8: skipPhases: is not used"},
		{"skipPhases: [kubelet-start]", "error: 0.yaml:8: skipPhases: makes the join a dry run"},
		{"timeouts: {etcdAPICall: 1m}", "warning: 0.yaml:8: timeouts.etcdAPICall: is not used"},
		{"timeouts: {discovery: 5}", "error: 0.yaml:8: timeouts.discovery: must be a duration"},
		{"  timeout: 5m",
			"error: 0.yaml:8: discovery.timeout: is not a field of kubeadm.k8s.io/v1beta4; it moved to timeouts.discovery"},
		{"token: x", "error: 0.yaml:8: token: is not a field of " +
			"kubeadm.k8s.io/v1beta4"},
		{"nodeRegistraton: {}", "error: 0.yaml:8: nodeRegistraton: unknown field; did you mean nodeRegistration?"},
		{"nodeRegistration: {imagePullPolicy: Never}", "warning: 0.yaml:8: nodeRegistration.imagePullPolicy: is not used"},
		{"nodeRegistration: {name: a_b}", "error: 0.yaml:8: nodeRegistration.name: must be"},
		{"nodeRegistration: {criSocket: 'tcp://a'}", "error: 0.yaml:8: nodeRegistration.criSocket: must be a socket"},
		{"nodeRegistration: {taints: [{effect: a}]}", "error: 0.yaml:8: nodeRegistration.taints[0]: needs a key"},
		{"nodeRegistration: {name: a, kubeletExtraArgs: {hostname-override: b}}",
			"warning: 0.yaml:8: nodeRegistration.name: is not used"},
		{"nodeRegistration: {kubeletExtraArgs: [{nme: v}]}",
			"error: 0.yaml:8: nodeRegistration.kubeletExtraArgs[0].nme: unknown field; did you mean name?"},
		{"nodeRegistration:\n  kubeletExtraArgs:\n  - {name: v, value: '1'}\n  - {name: v, value: '2'}",
			"warning: 0.yaml:11: nodeRegistration.kubeletExtraArgs[1]: replaces an earlier value"},
		{`nodeRegistration: {name: '{{ ds.meta_data["local_hostname"] }}'}`,
			"warning: 0.yaml:8: nodeRegistration.name: is a template"},
		{"---\nkind: KubeProxyConfiguration", "warning: 0.yaml:9: kind: KubeProxyConfiguration is not used"},
		{"---\nkind: KubeletConfiguration\nmaxPods: lots", "error: 0.yaml:10: kubelet.config.maxPods: must be a whole"},
	} {
		extra, want := test[0], test[1]
		t.Run(extra, func(t *testing.T) {
			_, found := configtest.Load(join("v1beta4", configtest.TokenDiscovery+extra))
			configtest.Findings(t, found, want)
		})
	}
	_, found := configtest.Load(join("v1", configtest.TokenDiscovery))
	configtest.Findings(t, found, "error: 0.yaml:1: apiVersion: must be kubeadm.k8s.io/ and one of v1alpha3")
}

func TestAJoinReadsTheFileAsKubeadmDoes(t *testing.T) {
	file := []byte(join("v1beta4", `discovery: {file: {kubeConfigPath: cluster.conf}}
patches: {directory: patches}
newInSomeRelease: true
nodeRegistration:
  taints: [{key: a, effect: NoSchedule, colour: red}]
  kubeletExtraArgs:
  - {name: register-with-taints, value: "b:NoSchedule"}
  - {name: node-labels, value: a=1}
  - {name: node_labels, value: b=2}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
maxPods: 3
`))
	got, found := decode.Load(decode.Source{Name: "f", Dir: "/elsewhere", JoinDir: "/etc/agent", Data: file})
	configtest.Findings(t, found,
		"warning: f:5: newInSomeRelease: unknown field", "warning: f:7: nodeRegistration.taints: is not used")
	configtest.Equal(t, configtest.MustLoad(t, configtest.Header+`discovery: {file: {kubeConfigPath: cluster.conf}}
kubelet:
  patchDirectory: '`+configtest.InDir("patches")+`'
  flags: {register-with-taints: "b:NoSchedule", node-labels: "a=1,b=2"}
  config: {maxPods: 3}`), got)
}

func TestFlatDiscovery(t *testing.T) {
	c, found := configtest.Load(join("v1alpha3",
		"discoveryFile: file:///cluster.conf\ntoken: "+configtest.Token+
			"\ndiscoveryTokenAPIServers: ['a:1']\ndiscoveryTimeout: 1s"))
	configtest.Findings(t, found, "warning: 0.yaml:5: discoveryTokenAPIServers: is not used, because discoveryFile is set")
	configtest.Equal(t, &config.Discovery{File: &config.FileDiscovery{KubeConfigPath: "/cluster.conf"},
		TLSBootstrapToken: config.Literal(configtest.Token), Timeout: config.Duration(time.Second)}, c.Discovery)

	_, found = configtest.Load(join("v1alpha3", "token: short\ndiscoveryTokenAPIServers: ['a:1', 'b:1']\nclusterName: a"))
	configtest.Findings(t, found,
		"error: 0.yaml: discoveryTokenCACertHashes: is required", "error: 0.yaml:3: token: is not a bootstrap token",
		"warning: 0.yaml:4: discoveryTokenAPIServers: only the first", "error: 0.yaml:5: clusterName: is not supported")
}

func TestDiscoveryFileIsRelativeToItsConfig(t *testing.T) {
	for given, want := range map[string]string{"cluster.conf": configtest.InDir("cluster.conf"),
		"https://a/b": "https://a/b", `C:\k\a`: `C:\k\a`} {
		configtest.Equal(t, want, configtest.MustLoad(t,
			configtest.Header+"discovery: {file: {kubeConfigPath: '"+given+"'}}").Discovery.File.KubeConfigPath)
	}
}

func FuzzJoinConfiguration(f *testing.F) {
	for version, body := range joinVersionsOfOneNode {
		f.Add(version, body)
	}
	f.Fuzz(func(t *testing.T, version, body string) {
		file := []byte(join(version, body))
		configtest.CheckLoad(t, decode.Source{Name: "f", Data: file})
		configtest.CheckLoad(t, decode.Source{Name: "f", Data: file, JoinDir: "/"})
		if intent, _ := kubeadm.IntentOf(file, "f", kubeadm.JoinKind); intent.ControlPlane {
			if _, found := configtest.Load(string(file)); found.Err() == nil {
				t.Error("a control plane's file passes for a worker's")
			}
		}
	})
}
