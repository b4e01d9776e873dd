package kubeletconfig

import (
	"flag"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"azure-node-agent/agent/config"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestGolden(t *testing.T) {
	inTree := linuxInput(29, withFlags(strs{"--cloud-provider": "azure"}))
	inTree.Paths.InTreeCloudConfig = inTreeJSON
	joined := linuxInput(31, withFields(object{"maxPods": 30, "serverTLSBootstrap": true}))
	joined.Paths.BootstrapKubeconfig = "/var/lib/kubelet/bootstrap-kubeconfig"
	joined.ClusterConfig = kubeadmConfig()

	for name, in := range map[string]Input{
		"default-1.17":    linuxInput(17, withFlags(nil)),
		"default-1.34":    linuxInput(34, withFlags(nil)),
		"aks-engine-1.34": linuxInput(34, withFlags(aksEngineFlags())),
		"in-tree-1.29":    inTree,
		"discovery-1.31":  joined,
		"windows-1.34":    windowsInput(34, withFlags(strs{"--eviction-hard": `""""`})),
	} {
		t.Run(name, func(t *testing.T) {
			s := render(t, in)
			got := fmt.Sprintf("%s\n\n%s\nreads: %q\nwarnings: %q\nhealthz: %s\ndriver: %q\nruntime: %s\n",
				strings.Join(s.Args, "\n"), s.ConfigFile, s.Reads, s.Warnings, s.HealthzURL,
				settingOf(t, s, "cgroup-driver", fieldCgroupDriver), settingOf(t, s, flagRuntimeEndpoint, fieldRuntimeEndpoint))
			path := filepath.Join("testdata", name+".golden")
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(string(want), got); diff != "" {
				t.Errorf("%s differs; -update rewrites it:\n%s", path, diff)
			}
		})
	}
}

// cloudFlagCombinations returns the 27 ways for the three flags to be absent, empty or set.
func cloudFlagCombinations(provider string) []strs {
	names := []string{"--cloud-provider", "--cloud-config", "--azure-container-registry-config"}
	values := []string{provider, azureJSON, azureJSON}
	combinations := make([]strs, 27)
	for n := range combinations {
		combinations[n] = strs{}
		for i, state := range []int{n / 9, n / 3 % 3, n % 3} {
			switch state {
			case 1:
				combinations[n][names[i]] = ""
			case 2:
				combinations[n][names[i]] = values[i]
			}
		}
	}
	return combinations
}

func TestCloudFlagCombinations(t *testing.T) {
	allEmpty := strs{"--cloud-provider": "", "--cloud-config": "", "--azure-container-registry-config": ""}
	for _, provider := range []string{"azure", "external"} {
		for _, flags := range cloudFlagCombinations(provider) {
			t.Run(fmt.Sprint(flags), func(t *testing.T) {
				if got, want := NeedsCloudConfig(flags), !cmp.Equal(flags, allEmpty); got != want {
					t.Errorf("NeedsCloudConfig = %t, want %t", got, want)
				}
				checkCloudFlags(t, 24, flags)
				checkCloudFlags(t, 34, flags)
			})
		}
	}
}

func checkCloudFlags(t *testing.T, minor int, flags strs) {
	t.Helper()
	in := linuxInput(minor, withFlags(flags))
	inTree := flags["--cloud-provider"] == "azure"
	if inTree {
		in.Paths.InTreeCloudConfig = inTreeJSON
	}
	if !NeedsCloudConfig(flags) {
		in.Paths.CloudConfig = ""
	}
	if inTree && minor == 34 {
		if _, err := Render(in); err == nil || !strings.Contains(err.Error(), "external") {
			t.Errorf("1.34 gave %v, want a refusal that names external", err)
		}
		return
	}

	want := strs{"--cloud-provider": "external"}
	if inTree {
		want["--cloud-config"], want["--azure-container-registry-config"] = inTreeJSON, inTreeJSON
		if flags["--cloud-config"] == azureJSON {
			want["--azure-container-registry-config"] = azureJSON
		}
	}
	dropped := 0
	for name, value := range flags {
		if minor == 34 && name != "--cloud-provider" {
			dropped++
		} else {
			want[name] = value
		}
	}
	settings, got := render(t, in), strs{}
	for _, name := range []string{flagCloudProvider, flagCloudConfig, flagACRConfig} {
		if value, ok := argValue(settings, name); ok {
			got["--"+name] = value
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("1.%d's cloud flags:\n%s", minor, diff)
	}
	for _, file := range []string{azureJSON, inTreeJSON} {
		read := want["--azure-container-registry-config"] == file || inTree && want["--cloud-config"] == file
		if slices.Contains(settings.Reads, file) != read {
			t.Errorf("1.%d reads %q", minor, settings.Reads)
		}
	}
	if warnings := Validate(in.Config, &in.Version, false); len(warnings) != dropped {
		t.Errorf("1.%d gave %v, want %d warnings", minor, warnings, dropped)
	}
}

func TestPowerShellEmptyIsEmpty(t *testing.T) {
	if NeedsCloudConfig(strs{
		"--cloud-provider": `""""`, "--cloud-config": `""""`, "--azure-container-registry-config": "",
	}) {
		t.Error("the pool needs azure.json")
	}
}

func TestValuesArriveUnchanged(t *testing.T) {
	const value = ` a "b" 'c' $HOME %n <5% \ ` + "\n"
	wantArgs(t, render(t, linuxInput(34, withFlags(strs{"--root-dir": value, "--resolv-conf": ""}))), "--root-dir="+value,
		"--resolv-conf=")
}

func TestLabelsAndTaintsMerge(t *testing.T) {
	in := linuxInput(17, &config.NodeConfig{
		Node: config.Node{Labels: strs{"a": "node"}, Taints: []string{"t=node:NoSchedule"}},
		Kubelet: config.Kubelet{
			Flags: strs{
				"--node-labels":          "a=flag, b=flag,topology.kubernetes.io/zone=mine",
				"--register-with-taints": "t=flag:NoSchedule,t=:NoExecute",
			},
			Config: object{"registerWithTaints": []any{object{"key": "file", "effect": "NoSchedule"}}},
		},
	})
	in.ExtraLabels = strs{"b": "extra", "group": "_team (east)" + strings.Repeat("x", 51) + ".y"}
	in.ExtraFlags = strs{"--register-with-taints": "extra:NoSchedule", "--max-pods": "9"}
	in.Region, in.Size = "", "é"
	settings := render(t, in)
	wantArgs(t, settings, "--max-pods=9",
		"--node-labels=a=node,b=flag,group=team--east-"+strings.Repeat("x", 51)+",topology.kubernetes.io/zone=mine",
		"--register-with-taints=extra:NoSchedule,file:NoSchedule,t:NoExecute,t=node:NoSchedule")
	if taints := fileOf(t, settings)[fieldTaints]; taints != nil {
		t.Errorf("the file has taints too: %v", taints)
	}
}

func TestLayers(t *testing.T) {
	in := linuxInput(34, withFields(object{
		"maxPods": 3, "tlsMinVersion": nil, "evictionHard": object{"pid.available": "2%"},
	}))
	in.ClusterConfig = object{
		"maxPods": 1, "podsPerCore": 1, "eventBurst": 1,
		"clusterDNS": []any{"10.96.0.10"}, "evictionHard": object{"nodefs.available": "1%"},
		"mergeDefaultEvictionSettings": false,
	}
	in.ExtraConfig = object{"maxPods": 2, "podsPerCore": 2}
	in.Config.Cluster.DNSIP = "10.1.0.10"
	before := fmt.Sprint(in.ClusterConfig, in.ExtraConfig, in.Config.Kubelet)
	file := fileOf(t, render(t, in))
	for field, want := range (strs{
		"maxPods": "3", "podsPerCore": "2", "eventBurst": "1", "clusterDNS": "[10.1.0.10]", "tlsMinVersion": "",
		"evictionHard": "map[nodefs.available:1% pid.available:2%]",
	}) {
		if got := file.text(field); got != want {
			t.Errorf("%s = %q, want %q", field, got, want)
		}
	}
	if after := fmt.Sprint(in.ClusterConfig, in.ExtraConfig, in.Config.Kubelet); after != before {
		t.Errorf("Render changed its input from %s to %s", before, after)
	}
}

func TestNodeIPs(t *testing.T) {
	for _, tt := range []struct {
		minor    int
		flags    strs
		want     string
		warnings int
	}{
		{34, nil, "fd00::4,192.0.2.4", 0},
		{28, nil, "fd00::4", 1},
		{28, strs{"--feature-gates": "CloudDualStackNodeIPs=true"}, "fd00::4,192.0.2.4", 0},
		{21, strs{"--cloud-provider": ""}, "fd00::4,192.0.2.4", 0},
		{20, strs{"--cloud-provider": ""}, "fd00::4", 1},
		{29, strs{"--cloud-provider": "azure"}, "fd00::4", 1},
		{34, strs{"--node-ip": "::"}, "::", 0},
	} {
		in := linuxInput(tt.minor, withFlags(tt.flags))
		in.NodeIPs = []netip.Addr{netip.MustParseAddr("fd00::4"), netip.MustParseAddr("192.0.2.4")}
		settings := render(t, in)
		if got, _ := argValue(settings, flagNodeIP); got != tt.want || len(settings.Warnings) != tt.warnings {
			t.Errorf("1.%d with %v: got %s and %q, want %s and %d warnings",
				tt.minor, tt.flags, got, settings.Warnings, tt.want, tt.warnings)
		}
	}
}

func TestIdentityFromFlags(t *testing.T) {
	cfg := withFlags(strs{"--hostname-override": "Mine", "--node-ip": "192.0.2.9"})
	if name, ips := NodeName(cfg), fmt.Sprint(NodeIPs(cfg)); name != "mine" || ips != "[192.0.2.9]" {
		t.Errorf("got %s and %s", name, ips)
	}
	cfg = withFields(object{"providerID": "azure:///mine"})
	wantArgs(t, render(t, linuxInput(34, cfg)), "provider-id")
}

func TestRuntime(t *testing.T) {
	const crio = "unix:///run/crio/crio.sock"
	for _, tt := range []struct {
		minor    int
		cfg      *config.NodeConfig
		endpoint string
		args     []string
	}{
		{23, withFlags(strs{"--container-runtime": "docker"}), "", []string{"--network-plugin=cni", flagRuntimeEndpoint}},
		{24, withFlags(nil), layoutOf(false).Paths.ContainerdEndpoint, []string{
			"--container-runtime-endpoint=" + layoutOf(false).Paths.ContainerdEndpoint, flagRuntime,
		}},
		{23, withFlags(strs{"--container-runtime-endpoint": crio}), crio, []string{"--container-runtime=remote"}},
		{34, withFields(object{"containerRuntimeEndpoint": crio}), crio, []string{flagRuntimeEndpoint}},
	} {
		settings := render(t, linuxInput(tt.minor, tt.cfg))
		wantArgs(t, settings, tt.args...)
		if got := settingOf(t, settings, flagRuntimeEndpoint, fieldRuntimeEndpoint); got != tt.endpoint {
			t.Errorf("1.%d: endpoint %q, want %q", tt.minor, got, tt.endpoint)
		}
	}
}

func TestOutcomesFollowTheUser(t *testing.T) {
	cfg := withFlags(strs{"--cgroup-driver": "cgroupfs", "--healthz-bind-address": "::"})
	cfg.Kubelet.Config = object{"healthzPort": 9, "registerNode": false}
	s := render(t, linuxInput(34, cfg))
	driver := settingOf(t, s, "cgroup-driver", fieldCgroupDriver)
	if driver != "cgroupfs" || s.HealthzURL != "http://[::1]:9/healthz" || s.RegistersNode {
		t.Errorf("got %s, %s and %t", driver, s.HealthzURL, s.RegistersNode)
	}
	if s := render(t, linuxInput(34, withFields(object{"healthzPort": 0}))); s.HealthzURL != "" || !s.RegistersNode {
		t.Errorf("got %q and %t", s.HealthzURL, s.RegistersNode)
	}
}

func TestRotationCannotHideANewCertificate(t *testing.T) {
	in := linuxInput(34, withFlags(nil))
	in.ClusterConfig = object{"rotateCertificates": true}
	if rotate := fileOf(t, render(t, in))[fieldRotate]; rotate != false {
		t.Errorf("rotateCertificates = %v with a ready certificate", rotate)
	}
	in.Config = withFlags(strs{"--rotate-certificates": "true"})
	wantArgs(t, render(t, in), "--cert-dir=/var/lib/kubelet/pki/0123abcd")
	in.Config.Kubelet.Flags["--cert-dir"] = "/pki"
	if warnings := render(t, in).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "/pki") {
		t.Errorf("got warnings %q", warnings)
	}
}

func TestServerTLSBootstrap(t *testing.T) {
	on, off := object{"serverTLSBootstrap": true}, object{"serverTLSBootstrap": false}
	flagOff := withFields(on)
	flagOff.Kubelet.Flags = strs{"--rotate-server-certificates": "false"}
	if !ServerTLSBootstrap(withFields(nil), on) || ServerTLSBootstrap(withFields(off), on) ||
		ServerTLSBootstrap(flagOff, on) {
		t.Error("want the flag over the user's field over the cluster's")
	}
	in := linuxInput(34, withFlags(strs{
		"--rotate-server-certificates": "true", "--tls-cert-file": "/etc/kubernetes/certs/kubeletserver.crt",
	}))
	settings := render(t, in)
	wantArgs(t, settings, "tls-cert-file")
	if file := fileOf(t, settings); file[fieldServingCert] != nil || file[fieldServingKey] != nil {
		t.Errorf("the file names a certificate that the agent does not make:\n%s", settings.ConfigFile)
	}
}

func TestOneThresholdKeepsTheOthers(t *testing.T) {
	const disks = "imagefs.available<15%,imagefs.inodesFree<5%,memory.available<1Gi," +
		"nodefs.available<10%,nodefs.inodesFree<5%"
	field := withFields(object{"evictionHard": object{"memory.available": "1Gi"}})
	flag := withFlags(strs{"--eviction-hard": "memory.available<1Gi"})
	disk := withFlags(strs{"--eviction-hard": "nodefs.available<0%"})
	alone := withFlags(flag.Kubelet.Flags)
	alone.Kubelet.Config = object{"mergeDefaultEvictionSettings": false}
	fromCluster := linuxInput(34, withFlags(nil))
	fromCluster.ClusterConfig = field.Kubelet.Config
	for name, tt := range map[string]struct {
		in   Input
		want string
	}{
		"field":        {linuxInput(34, field), disks},
		"flag":         {linuxInput(37, flag), disks},
		"cluster":      {fromCluster, disks},
		"old":          {linuxInput(17, field), strings.Replace(disks, "imagefs.inodesFree<5%,", "", 1)},
		"Windows":      {windowsInput(31, disk), "imagefs.available<15%,memory.available<500Mi,nodefs.available<0%"},
		"old Windows":  {windowsInput(30, disk), "imagefs.available<15%,memory.available<100Mi,nodefs.available<0%"},
		"not merged":   {linuxInput(17, alone), "memory.available<1Gi"},
		"switched off": {linuxInput(34, withFlags(strs{"--eviction-hard": ""})), ""},
		"not set":      {linuxInput(34, withFlags(nil)), ""},
	} {
		settings := render(t, tt.in)
		file := fileOf(t, settings)
		got, inFlag := argValue(settings, "eviction-hard")
		if !inFlag {
			got = spell(fieldEvictionHard, map[string]any(file.section(fieldEvictionHard)))
		}
		if got = strings.Join(slices.Sorted(slices.Values(splitList(got))), ","); got != tt.want {
			t.Errorf("%s: got %s, want %s", name, got, tt.want)
		}
		if file[fieldMergeEviction] != nil {
			t.Errorf("%s: the file has a field that the kubelet may lack", name)
		}
	}
}

func TestResolvConfOfTheCluster(t *testing.T) {
	for _, tt := range []struct {
		cluster, node any
		hasFile       bool
		want          any
	}{
		{"/etc/pods.conf", nil, false, "/etc/pods.conf"},
		{"/etc/pods.conf", ResolvedFile, true, "/etc/pods.conf"},
		{"", ResolvedFile, true, ""},
		{ResolvedFile, nil, true, ResolvedFile},
		{ResolvedFile, nil, false, nil},
		{"/etc/resolv.conf", ResolvedFile, true, ResolvedFile},
		{nil, ResolvedFile, false, ResolvedFile},
	} {
		in := linuxInput(34, withFlags(nil))
		in.ClusterConfig, in.HasResolvedFile = object{fieldResolvConf: tt.cluster}, tt.hasFile
		in.ResolvConf, _ = tt.node.(string)
		if got := fileOf(t, render(t, in))[fieldResolvConf]; got != tt.want {
			t.Errorf("%+v: got %v", tt, got)
		}
	}
	in := windowsInput(34, withFlags(nil))
	in.ClusterConfig = object{fieldResolvConf: "/etc/pods.conf"}
	wantArgs(t, render(t, in), "--resolv-conf=")
}

func TestRelationsAreSettledWithTheCluster(t *testing.T) {
	in := linuxInput(34, withFields(object{"evictionSoft": object{"memory.available": "1Gi"}}))
	in.Config.Discovery = &config.Discovery{}
	if _, err := Render(in); err == nil || !strings.Contains(err.Error(), "needs a grace period") {
		t.Errorf("got %v, want a refusal", err)
	}
	in.ClusterConfig = object{"evictionSoftGracePeriod": object{"memory.available": "1m"}}
	render(t, in)
}

func TestGatesOfTheClusterThatAreGone(t *testing.T) {
	in := linuxInput(37, withFlags(strs{"--feature-gates": "MemoryManager=true,MemoryQoS=true"}))
	in.ClusterConfig = object{"featureGates": object{"SidecarContainers": true, "ImageVolume": false}}
	settings := render(t, in)
	wantArgs(t, settings, "--feature-gates=MemoryQoS=true")
	if gates := fileOf(t, settings)[fieldGates]; gates != nil {
		t.Errorf("the file has %v", gates)
	}
}
