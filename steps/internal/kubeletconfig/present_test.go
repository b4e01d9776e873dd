package kubeletconfig

import (
	"maps"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"azure-node-agent/agent/config"
	check "azure-node-agent/test/must"
)

func clustersFields() object {
	return object{
		"authentication": object{"anonymous": object{"enabled": false}, "webhook": object{"enabled": true}},
		"authorization":  object{"mode": "Webhook"}, "cgroupDriver": "systemd", "rotateCertificates": true,
		"clusterDNS": []any{"10.96.0.10"}, "clusterDomain": "cluster.local", "shutdownGracePeriod": "0s",
		"staticPodPath": "/etc/kubernetes/manifests",
	}
}

// takeoverInput has kubeadm's defaults.
func takeoverInput(cfg config.NodeConfig) Input {
	flags := strs{"--cloud-provider": ""}
	maps.Copy(flags, cfg.Kubelet.Flags)
	cfg.Kubelet.Flags = flags
	in := linuxInput(34, &cfg)
	in.Paths.BootstrapKubeconfig, in.ClusterConfig = "/var/lib/kubelet/bootstrap-kubeconfig", clustersFields()
	in.NodeIPs, in.ProviderID, in.Region, in.Zone, in.Size = nil, "", "", "", ""
	return in
}

func TestATakeoverChangesOnlyWhatItIsAskedTo(t *testing.T) {
	for name, c := range map[string]struct {
		flags           strs
		fields, cluster object
		config          config.NodeConfig
		unasked         string
	}{
		"as kubeadm left it": {flags: strs{"--pod-infra-container-image": "example.com/pause:1"}},
		"a flag":             {flags: strs{"--max-pods": "77"}, unasked: "--max-pods=77"},
		"that flag as a field": {
			flags: strs{"--max_pods": "77"}, config: *withFields(object{"maxPods": 77}),
		},
		"another value": {fields: object{"maxPods": 77}, config: *withFlags(strs{"--max-pods": "30"})},
		"a flag over a field": {
			flags: strs{"--max-pods": "77"}, fields: object{"maxPods": 5}, unasked: "--max-pods=77",
		},
		"one entry of two": {
			flags:  strs{"--kube-reserved": "cpu=1,memory=1Gi"},
			config: *withFields(object{"kubeReserved": object{"cpu": "2"}}), unasked: "--kube-reserved memory=1Gi",
		},
		"a nested field": {fields: object{"logging": object{"verbosity": 4}}, unasked: "logging.verbosity=4"},
		"a false":        {fields: object{"failSwapOn": false}, unasked: "failSwapOn=false"},
		"an edit of the cluster's": {
			fields: object{"clusterDomain": "example"}, unasked: "clusterDomain=example",
		},
		"what the cluster has gained": {cluster: object{"podPidsLimit": 9}, unasked: "podPidsLimit=9 from the cluster"},
		"gates in both places": {
			flags: strs{"--feature-gates": "MemoryQoS=true"}, fields: object{"featureGates": object{"AllBeta": true}},
			unasked: "featureGates.AllBeta=true; --feature-gates MemoryQoS=true",
		},
		"labels and taints": {
			flags:   strs{"--node-labels": "a=1,b=", "--register-with-taints": "c=1:NoSchedule,d:NoExecute"},
			config:  config.NodeConfig{Node: config.Node{Labels: strs{"a": "2"}, Taints: []string{"d:NoExecute"}}},
			unasked: `--node-labels b=""; --register-with-taints=c=1:NoSchedule`,
		},
		"one threshold": {
			fields: object{"evictionHard": object{"memory.available": "1Gi"}}, unasked: "evictionHard.memory.available=1Gi",
		},
		"an empty flag":  {flags: strs{"--resolv-conf": ""}, unasked: `--resolv-conf=""`},
		"no eviction":    {flags: strs{"--eviction-hard": ""}, unasked: `--eviction-hard=""`},
		"an empty field": {fields: object{"resolvConf": ""}, unasked: `resolvConf=""`},
	} {
		t.Run(name, func(t *testing.T) {
			fields := clustersFields()
			maps.Copy(fields, c.fields)
			present := check.Value(ParsePresent(c.flags, check.Value(yaml.Marshal(fields))))
			in, bare := takeoverInput(c.config), takeoverInput(config.NodeConfig{})
			maps.Copy(in.ClusterConfig, c.cluster)
			maps.Copy(bare.ClusterConfig, c.cluster)
			if got := strings.Join(check.Value(present.Unasked(in)), "; "); got != c.unasked {
				t.Errorf("it would change %q, want %q", got, c.unasked)
			}
			if lost, err := present.Keep(bare); err != nil || lost != nil {
				t.Errorf("the imported config loses %q: %v", lost, err)
			}
			if changed := check.Value(present.Unasked(bare)); changed != nil {
				t.Errorf("the imported config is refused for %q", changed)
			}
		})
	}
}

// An import fails, names what it loses, or gives a config that a takeover accepts.
func FuzzImport(f *testing.F) {
	f.Add("--node-labels", "a=1", "maxPods: 7\nevictionHard: {memory.available: 1Gi}\nlogging: {verbosity: 2}")
	f.Add("--register-with-taints", "a:NoSchedule", "registerWithTaints: [{key: b, effect: NoExecute}]")
	f.Fuzz(func(t *testing.T, flag, value, file string) {
		present, err := ParsePresent(strs{flag: value}, []byte(file))
		if err != nil {
			return
		}
		in := takeoverInput(config.NodeConfig{})
		if lost, err := present.Keep(in); err != nil || lost != nil {
			return
		}
		if changed, err := present.Unasked(in); err != nil || changed != nil {
			t.Errorf("the imported config is refused for %q: %v", changed, err)
		}
	})
}
