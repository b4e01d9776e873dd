package kubeletconfig

import (
	"strings"
	"testing"

	"azure-node-agent/agent/config"
)

func TestValidate(t *testing.T) {
	flag := func(name, value string) *config.NodeConfig { return withFlags(strs{name: value}) }
	label := func(key, value string) *config.NodeConfig {
		return &config.NodeConfig{Node: config.Node{Labels: strs{key: value}}}
	}
	taints := func(texts ...string) *config.NodeConfig { return &config.NodeConfig{Node: config.Node{Taints: texts}} }
	with := func(cfg *config.NodeConfig, change func(*config.NodeConfig)) *config.NodeConfig {
		change(cfg)
		return cfg
	}
	discovery := func(cfg *config.NodeConfig) { cfg.Discovery = &config.Discovery{} }
	const unknown = 0

	// want has a line for each finding: its severity and field, then " ~ " and words of its message.
	tests := []struct {
		name    string
		minor   int
		windows bool
		cfg     *config.NodeConfig
		want    string
	}{
		{"too old", 16, false, withFlags(nil), "error kubelet.version ~ 1.17 or later"},
		{"newest", 37, false, withFlags(nil), ""},
		{"newer", 38, false, withFlags(nil), "warning kubelet.version ~ newer than 1.37"},
		{"value on newer", 38, false, flag("--cpu-manager-policy", "shiny"),
			"warning kubelet.version ~ newer\nwarning kubelet.flags.--cpu-manager-policy ~ unknown"},
		{"bad version", unknown, false, &config.NodeConfig{Kubelet: config.Kubelet{Version: "latest"}},
			"error kubelet.version ~ such as"},
		{"stated version", unknown, false, with(flag("--cloud-provider", "azure"), func(c *config.NodeConfig) {
			c.Kubelet.Version = "1.30"
		}), "error kubelet.flags.--cloud-provider ~ external"},

		{"misspelt", 34, false, flag("--max-pod", "1"), "error kubelet.flags.--max-pod ~ did you mean --max-pods?"},
		{"misspelt, any version", unknown, false, flag("--max-pod", "1"),
			"error kubelet.flags.--max-pod ~ did you mean --max-pods?"},
		{"unknown on newer", 38, false, flag("--shiny", "1"),
			"warning kubelet.version ~ newer\nwarning kubelet.flags.--shiny ~ passed on"},
		{"flag over field", 34, false, with(flag("--max-pods", "30"), func(c *config.NodeConfig) {
			c.Kubelet.Config = object{"maxPods": 50}
		}), "warning kubelet.config.maxPods ~ --max-pods wins"},
		{"flag over resolvConf", 34, false, with(flag("--resolv-conf", "/a"), func(c *config.NodeConfig) {
			c.Kubelet.Config = object{"resolvConf": "/b"}
		}), "warning kubelet.config.resolvConf ~ --resolv-conf wins"},
		{"underscores", 34, false, flag("--max_pods", "1"), ""},
		{"twice", 34, false, withFlags(strs{"--max_pods": "1", "--max-pods": "2"}),
			"error kubelet.flags.--max_pods ~ same flag as --max-pods"},
		{"value in name", 34, false, flag("--v=2", ""), `error kubelet.flags["--v=2"] ~ not a flag's name`},
		{"removed", 24, false, flag("--network-plugin", "cni"), "warning kubelet.flags.--network-plugin ~ dropped"},
		{"not yet removed", 23, false, flag("--network-plugin", "cni"), ""},
		{"removed from some", unknown, false, flag("--network-plugin", "cni"), ""},
		{"removed from all", unknown, false, flag("--allow-privileged", "true"),
			"warning kubelet.flags.--allow-privileged ~ dropped"},
		{"removed and needed", 34, false, flag("--register-schedulable", "false"),
			"error kubelet.flags.--register-schedulable ~ node.taints"},
		{"not yet", 21, false, flag("--seccomp-default", "true"), "error kubelet.flags.--seccomp-default ~ 1.22"},
		{"NUL", 34, false, flag("--root-dir", "a\x00"), "error kubelet.flags.--root-dir ~ NUL"},
		{"not UTF-8", 34, false, flag("--root-dir", "a\xff"), "error kubelet.flags.--root-dir ~ UTF-8"},
		{"too long", 34, false, flag("--root-dir", strings.Repeat("a", 128<<10)), "error kubelet.flags.--root-dir ~ 128 KiB"},

		{"docker", 23, false, flag("--container-runtime", "docker"), ""},
		{"docker gone", 24, false, flag("--container-runtime", "docker"),
			"error kubelet.flags.--container-runtime ~ containerd"},
		{"docker flag gone", 27, false, flag("--container-runtime", "docker"),
			"error kubelet.flags.--container-runtime ~ containerd"},
		{"remote flag gone", 27, false, flag("--container-runtime", "remote"),
			"warning kubelet.flags.--container-runtime ~ dropped"},
		{"no such runtime", 20, false, flag("--container-runtime", "containerd"),
			"error kubelet.flags.--container-runtime ~ use remote"},
		{"no endpoint", 34, false, flag("--container-runtime-endpoint", ""),
			"error kubelet.flags.--container-runtime-endpoint ~ containerd"},
		{"in-tree", 29, false, flag("--cloud-provider", "azure"), ""},
		{"in-tree gone", 30, false, flag("--cloud-provider", "azure"), "error kubelet.flags.--cloud-provider ~ external"},
		{"in-tree switched off", 29, false, withFlags(strs{"--cloud-provider": "azure",
			"--feature-gates": "DisableCloudProviders=true"}), "error kubelet.flags.--cloud-provider ~ remove the gate"},
		{"other cloud", 24, false, flag("--cloud-provider", "aws"), "error kubelet.flags.--cloud-provider ~ not a provider"},

		{"own config", 34, false, flag("--config", "/var/lib/kubelet/config.yaml"), ""},
		{"other config", 34, false, flag("--config", "/etc/k.yaml"), "error kubelet.flags.--config ~ kubelet.config"},
		{"other kubeconfig", 34, false, flag("--kubeconfig", ""),
			"error kubelet.flags.--kubeconfig ~ /var/lib/kubelet/kubeconfig"},
		{"bootstrap without discovery", 34, false, flag("--bootstrap-kubeconfig", "/b"),
			"error kubelet.flags.--bootstrap-kubeconfig ~ discovery"},
		{"cert-dir", 34, false, flag("--cert-dir", "/pki"), ""},
		{"cert-dir with discovery", 34, false, with(flag("--cert-dir", "/pki"), discovery),
			"error kubelet.flags.--cert-dir ~ /var/lib/kubelet/pki"},
		{"exits", 34, false, flag("--version", "true"), "error kubelet.flags.--version ~ exit"},
		{"bad name", 34, false, flag("--hostname-override", "pool_10"),
			"error kubelet.flags.--hostname-override ~ not a node name"},
		{"two names", 34, false, with(flag("--hostname-override", "a"), func(c *config.NodeConfig) {
			c.Node.Name = "b"
		}), "error kubelet.flags.--hostname-override ~ keep one"},
		{"one name twice", 34, false, with(flag("--hostname-override", "A"), func(c *config.NodeConfig) {
			c.Node.Name = "a"
		}), ""},
		{"IPv6 preferred", 20, false, flag("--node-ip", "::"), ""},
		{"bad IP", 34, false, flag("--node-ip", "10.0.0"), "error kubelet.flags.--node-ip ~ not an IP"},
		{"one family twice", 34, false, flag("--node-ip", "10.0.0.1,10.0.0.2"),
			"error kubelet.flags.--node-ip ~ one IPv4 and one IPv6"},
		{"dual stack too early", 25, false, flag("--node-ip", "10.0.0.1,fd00::1"),
			"error kubelet.flags.--node-ip ~ one address"},
		{"other IP", 34, false, with(flag("--node-ip", "10.0.0.1"), func(c *config.NodeConfig) {
			c.Node.IPs = []string{"10.0.0.2"}
		}), "error kubelet.flags.--node-ip ~ node.ips"},
		{"no healthz", 34, false, with(flag("--healthz-port", "0"), func(c *config.NodeConfig) {
			c.Kubelet.WaitFor = config.WaitHealthy
		}), "error kubelet.waitFor ~ switched off"},

		{"role label", 34, false, label("node-role.kubernetes.io/worker", ""),
			`error node.labels["node-role.kubernetes.io/worker"] ~ node.kubernetes.io/role=worker`},
		{"reserved label", unknown, false, flag("--node-labels", "a=b,kubernetes.io/role=agent"),
			"error kubelet.flags.--node-labels ~ node.kubernetes.io/role=agent"},
		{"k8s.io label", 34, false, label("x.k8s.io/a", "b"), `error node.labels["x.k8s.io/a"] ~ reserved`},
		{"allowed labels", 34, false, flag("--node-labels",
			"x.node.kubernetes.io/a=,topology.kubernetes.io/zone=1,notkubernetes.io/a=b,kubernetes.io=c"), ""},
		{"bad label value", 34, false, label("group", "_team-east"), "error node.labels.group ~ at each end"},
		{"comma in label", 34, false, label("a", "b,c=d"), "error node.labels.a ~ not valid"},
		{"label without value", 34, false, flag("--node-labels", "a"), "error kubelet.flags.--node-labels ~ key=value"},
		{"label twice", 34, false, with(label("a", "1"), func(c *config.NodeConfig) {
			c.Kubelet.Flags = strs{"--node-labels": "a=2"}
		}), "warning node.labels.a ~ replaces"},
		{"taints", 34, false, taints("a=b:NoSchedule", "a:NoExecute", "node-role.kubernetes.io/master=true:NoSchedule"), ""},
		{"taint without effect", 34, false, taints("a:NoSchedule", "a=b"), "error node.taints[1] ~ no effect"},
		{"taint effect", 34, false, flag("--register-with-taints", "a:noschedule"),
			"error kubelet.flags.--register-with-taints ~ did you mean NoSchedule?"},
		{"taint twice", 34, false, taints("a=1:NoSchedule", "a=2:NoSchedule"), "error node.taints[1] ~ same key and effect"},
		{"taint in file", 17, false, withFields(object{"registerWithTaints": []any{object{"key": "a b",
			"effect": "NoSchedule"}}}), "error kubelet.config.registerWithTaints[0] ~ not valid"},

		{"gate gone", 24, false, flag("--feature-gates", "SupportPodPidsLimit=true"),
			"warning kubelet.flags.--feature-gates ~ dropped"},
		{"gate locked", 31, false, withFields(object{"featureGates": object{"DisableCloudProviders": false}}),
			"error kubelet.config.featureGates.DisableCloudProviders ~ always true"},
		{"gate locked, then gone", 34, false, flag("--feature-gates", "DisableCloudProviders=false"),
			"error kubelet.flags.--feature-gates ~ always true"},
		{"gate gone in 1.35", 35, false, flag("--feature-gates", "SizeMemoryBackedVolumes=true"),
			"warning kubelet.flags.--feature-gates ~ dropped"},
		{"gate gone in 1.37", 37, false, flag("--feature-gates", "SidecarContainers=true"),
			"warning kubelet.flags.--feature-gates ~ dropped"},
		{"gate still free", 35, false, flag("--feature-gates", "UserNamespacesSupport=false"), ""},
		{"gate locked in 1.36", 36, false, flag("--feature-gates", "UserNamespacesSupport=false"),
			"error kubelet.flags.--feature-gates ~ always true"},
		{"field of 1.36", 35, false, withFields(object{"tlsCurvePreferences": []any{29}}),
			"error kubelet.config.tlsCurvePreferences ~ 1.36"},
		{"field and gate of 1.37", 37, false, withFields(object{
			"defaultPodSysctls": object{"net.ipv4.ip_forward": "1"}, "featureGates": object{"DefaultPodSysctls": true},
		}), ""},
		{"flag gone in 1.35", 35, false, flag("--pod-infra-container-image", "a"),
			"warning kubelet.flags.--pod-infra-container-image ~ dropped"},
		{"bad signal", unknown, false, withFields(object{"evictionHard": object{"memory.availble": "1Gi"}}),
			`error kubelet.config.evictionHard["memory.availble"] ~ did you mean memory.available?`},
		{"one error for a bad value", 34, false, flag("--image-gc-high-threshold", "lots"),
			"error kubelet.flags.--image-gc-high-threshold ~ 0 to 100"},
		{"the cluster may mend it", 34, false, with(flag("--image-gc-high-threshold", "70"), discovery),
			"warning kubelet.flags.--image-gc-high-threshold ~ unless the cluster's"},
		{"the cluster cannot mend it", 34, false, with(withFlags(strs{
			"--image-gc-high-threshold": "70", "--image-gc-low-threshold": "75",
		}), discovery), "error kubelet.flags.--image-gc-low-threshold ~ must be below"},
		{"static with kubelet.reserve", 34, false, with(flag("--cpu-manager-policy", "static"), func(c *config.NodeConfig) {
			c.Kubelet.Reserve.CPU = true
		}), ""},
		{"gate not yet", 20, false, flag("--feature-gates", "PodSecurity=true"), "error kubelet.flags.--feature-gates ~ yet"},
		{"gate misspelt", 34, false, flag("--feature-gates", "ExecProbeTimeot=true"),
			"warning kubelet.flags.--feature-gates ~ did you mean ExecProbeTimeout?"},
		{"gate without value", 34, false, flag("--feature-gates", "ExecProbeTimeout"),
			"error kubelet.flags.--feature-gates ~ Name=true"},
		{"field not yet", 21, false, withFields(object{"seccompDefault": true}),
			"error kubelet.config.seccompDefault ~ 1.22"},
		{"other kind", 34, false, withFields(object{"kind": "Pod"}), "error kubelet.config.kind ~ KubeletConfiguration"},

		{"external on old Windows", 17, true, withFlags(nil), "error kubelet.flags ~ 1.18"},
		{"external on Windows", 18, true, withFlags(nil), ""},
		{"Linux flag", 34, true, flag("--cgroup-driver", "systemd"), "error kubelet.flags.--cgroup-driver ~ only to Linux"},
		{"Linux field", 34, true, withFields(object{"cgroupsPerQOS": true}),
			"error kubelet.config.cgroupsPerQOS ~ only to Linux"},
		{"Linux socket", 34, true, flag("--container-runtime-endpoint", "unix:///s"),
			"error kubelet.flags.--container-runtime-endpoint ~ only to Linux"},
		{"aks-engine on Windows", 34, true, withFlags(strs{
			"--cgroups-per-qos": "false", "--enforce-node-allocatable": `""""`, "--kubeconfig": `c:\k\config`,
		}), ""},
		{"Windows flag", 34, false, flag("--windows-service", "true"),
			"error kubelet.flags.--windows-service ~ only to Windows"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			var version *Version
			if tt.minor != unknown {
				version = &Version{Minor: tt.minor}
			}
			got := Validate(tt.cfg, version, tt.windows)
			wants := strings.FieldsFunc(tt.want, func(r rune) bool { return r == '\n' })
			if len(got) != len(wants) {
				t.Fatalf("got %v, want %q", got, wants)
			}
			for i, want := range wants {
				where, words, _ := strings.Cut(want, " ~ ")
				if string(got[i].Severity)+" "+got[i].Field != where || !strings.Contains(got[i].Message, words) {
					t.Errorf("got %s %v, want %s", got[i].Severity, got[i], want)
				}
			}
		})
	}
}

func TestFindingsDoNotRepeatOpaqueValues(t *testing.T) {
	const password = "hunter2"
	got := Validate(withFlags(strs{
		"--manifest-url-header": password + "\x00", "--storage-driver-pasword": password, "--docker-tls-key": password,
	}), &Version{Minor: 34}, false)
	if len(got) != 3 {
		t.Fatalf("got %v, want three findings", got)
	}
	for _, finding := range got {
		if strings.Contains(finding.String(), password) {
			t.Errorf("%v repeats the value", finding)
		}
	}
}
