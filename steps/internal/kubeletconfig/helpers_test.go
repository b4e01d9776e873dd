package kubeletconfig

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"azure-node-agent/agent/config"
)

const (
	azureJSON  = "/etc/kubernetes/azure.json"
	inTreeJSON = "/etc/kubernetes/in-tree-azure.json"
)

type (
	strs   = map[string]string
	object = map[string]any
)

func withFlags(flags strs) *config.NodeConfig {
	return &config.NodeConfig{Kubelet: config.Kubelet{Flags: flags}}
}

func withFields(fields object) *config.NodeConfig {
	return &config.NodeConfig{Kubelet: config.Kubelet{Config: fields}}
}

func linuxInput(minor int, cfg *config.NodeConfig) Input {
	return Input{
		Config:  cfg,
		Version: Version{Minor: minor},
		Paths: Paths{
			ConfigFile:  "/var/lib/kubelet/config.yaml",
			Kubeconfig:  "/var/lib/kubelet/kubeconfig",
			CertDir:     "/var/lib/kubelet/pki",
			CA:          "/etc/kubernetes/certs/ca.crt",
			ServingCert: "/etc/kubernetes/certs/kubeletserver.crt",
			ServingKey:  "/etc/kubernetes/certs/kubeletserver.key",
			Manifests:   "/etc/kubernetes/manifests",
			CloudConfig: azureJSON,
		},
		NodeName:     "pool00000a",
		NodeIPs:      []netip.Addr{netip.MustParseAddr("192.0.2.4")},
		ProviderID:   "azure:///subscriptions/s/resourceGroups/rg/providers/Microsoft.Compute/virtualMachines/Vm",
		Region:       "westus2",
		Zone:         "westus2-1",
		Size:         "Standard_D2s_v3",
		CgroupDriver: "systemd",
		ClientCertID: "0123abcd",
	}
}

func windowsInput(minor int, cfg *config.NodeConfig) Input {
	in := linuxInput(minor, cfg)
	in.Windows = true
	in.Paths = Paths{
		ConfigFile:  layoutOf(true).Paths.KubeletConfig,
		Kubeconfig:  `C:\k\config`,
		CertDir:     layoutOf(true).Paths.KubeletCertDir,
		CA:          `C:\k\ca.crt`,
		CloudConfig: `C:\k\azure.json`,
	}
	return in
}

// kubeadmConfig is a kubelet-config as kubeadm uploads one, from a machine unlike the node.
func kubeadmConfig() object {
	return object{
		"apiVersion": configAPIVersion,
		"kind":       configKind,
		"authentication": object{
			"webhook": object{"cacheTTL": "0s", "enabled": true},
			"x509":    object{"clientCAFile": "/etc/kubernetes/pki/ca.crt"},
		},
		"cgroupDriver":             "cgroupfs",
		"clusterDNS":               []any{"10.96.0.10"},
		"containerRuntimeEndpoint": "",
		"crashLoopBackOff":         object{},
		"featureGates":             object{"RotateKubeletServerCertificate": true, "SupportPodPidsLimit": true},
		"imageMaximumGCAge":        "0s",
		"maxOpenFiles":             float64(1000000),
		"memorySwap":               object{},
		"resolvConf":               "/run/systemd/resolve/resolv.conf",
		"rotateCertificates":       true,
		"staticPodPath":            "/srv/manifests",
	}
}

// aksEngineFlags is what aks-engine gives a Linux pool with the external provider and containerd.
func aksEngineFlags() strs {
	return strs{
		"--address": "0.0.0.0", "--allow-privileged": "true", "--anonymous-auth": "false",
		"--authorization-mode": "Webhook", "--azure-container-registry-config": azureJSON,
		"--cadvisor-port": "0", "--cgroups-per-qos": "true", "--cloud-config": azureJSON,
		"--cloud-provider": "external", "--cluster-dns": "10.0.0.10", "--container-runtime": "remote",
		"--enforce-node-allocatable": "pods", "--event-qps": "0",
		"--eviction-hard":                "memory.available<750Mi,nodefs.available<10%,nodefs.inodesFree<5%",
		"--feature-gates":                "PodPriority=true,RotateKubeletServerCertificate=true,MountPropagation=true",
		"--image-pull-progress-deadline": "30m", "--keep-terminated-pod-volumes": "false",
		"--kubeconfig": "/var/lib/kubelet/kubeconfig", "--max-pods": "30", "--network-plugin": "cni",
		"--node-labels": "kubernetes.azure.com/role=agent,agentpool=pool1", "--non-masquerade-cidr": "0.0.0.0/0",
		"--pod-infra-container-image": "example.com/pause:3.8", "--pod-max-pids": "-1",
		"--register-with-taints": "partition=one:NoExecute", "--rotate-certificates": "true", "--v": "2",
	}
}

func render(t *testing.T, in Input) Settings {
	t.Helper()
	settings, err := Render(in)
	if err != nil {
		t.Fatalf("Render: %v", err)
	}
	return settings
}

func argValue(settings Settings, name string) (string, bool) {
	for _, arg := range settings.Args {
		if value, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// wantArgs takes "--flag=value" for an argument that must be there, and "flag" for one that must not.
func wantArgs(t *testing.T, settings Settings, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if _, present := argValue(settings, want); present {
			t.Errorf("--%s is in %q", want, settings.Args)
		}
		if strings.HasPrefix(want, "--") && !slices.Contains(settings.Args, want) {
			t.Errorf("%s is not in %q", want, settings.Args)
		}
	}
}

// fileOf reads the config file with the library that kubelet uses.
func fileOf(t *testing.T, settings Settings) document {
	t.Helper()
	var fields object
	if err := yaml.UnmarshalStrict(settings.ConfigFile, &fields); err != nil {
		t.Fatalf("%v in\n%s", err, settings.ConfigFile)
	}
	return fields
}

// settingOf returns what a kubelet that is started with the settings takes for one of them.
func settingOf(t *testing.T, settings Settings, flag, field string) string {
	t.Helper()
	if value, ok := argValue(settings, flag); ok {
		return value
	}
	return fileOf(t, settings).text(field)
}
