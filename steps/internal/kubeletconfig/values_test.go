package kubeletconfig

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"azure-node-agent/agent/config"
)

// Each line is kubelet's settings: fields in YAML, then flags.
const (
	acceptedSettings = `
maxPods: 0, port: 0, readOnlyPort: 0, healthzPort: 0, nodeLeaseDurationSeconds: 0, syncFrequency: 0s, hairpinMode: ""
cpuManagerPolicy: "", tlsMinVersion: "", address: "", containerLogMaxSize: "", imageMinimumGCAge: 0s, evictionHard: {}
maxPods: -5, cpuManagerPolicy: statik --max-pods=0x10 --cpu-manager-policy=none
podPidsLimit: -7, oomScoreAdj: -1000, nodeStatusMaxImages: -1, containerLogMaxFiles: 2, containerLogMaxSize: "-1"
imageGCLowThresholdPercent: 0, imageGCHighThresholdPercent: 1, maxOpenFiles: 0, evictionMaxPodGracePeriod: -1
imageGCLowThresholdPercent: 90 --image-gc-high-threshold=100
kubeReserved: {cpu: "0.1", memory: "1e6", ephemeral-storage: 1M, pid: "100"}, systemReserved: {memory: "0"}
evictionHard: {memory.available: 0%, nodefs.available: 100%, pid.available: 0.5%, allocatableMemory.available: 1Ki}
evictionSoft: {memory.available: 1Mi, nodefs.available: 0%}, evictionSoftGracePeriod: {memory.available: 0s}
evictionSoftGracePeriod: {nodefs.available: 1m}, evictionMinimumReclaim: {memory.available: "0", nodefs.available: 200%}
evictionSoftGracePeriod: {memory.available: 1m} --eviction-soft=memory.available<1Mi, --eviction-hard=
--kube-reserved= --tls-cipher-suites= --tls-min-version= --reserved-cpus= --address= --enforce-node-allocatable=
--anonymous-auth=0 --serialize-image-pulls=T --v=0 --event-qps=0 --pod-max-pids=-1 --sync-frequency=1m
tlsCipherSuites: [TLS_RSA_WITH_RC4_128_SHA, TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256], tlsMinVersion: VersionTLS10
tlsCipherSuites: [TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305], tlsMinVersion: VersionTLS13, runtimeRequestTimeout: 0s
clusterDNS: [nonsense], podCIDR: nonsense, healthzBindAddress: localhost, hairpinMode: none
allowedUnsafeSysctls: ["net.*", "kernel.msg*", fs.mqueue.msg_max], configMapAndSecretChangeDetectionStrategy: Get
cgroupsPerQOS: false, enforceNodeAllocatable: []
enforceNodeAllocatable: [none], qosReserved: {memory: 100%}
cpuManagerPolicy: static, kubeReserved: {cpu: 1m}
cpuManagerPolicy: static, reservedSystemCPUs: "0", cpuManagerPolicyOptions: {strict-cpu-reservation: "true"}
memoryManagerPolicy: Static --reserved-memory=0:memory=101Mi --kube-reserved=memory=1Mi
memoryManagerPolicy: Static, reservedMemory: [{limits: {memory: 1Mi}}], evictionHard: {memory.available: 1Mi}
reservedMemory: [{numaNode: 0, limits: {memory: 1Mi}}], topologyManagerPolicy: restricted, topologyManagerScope: pod
shutdownGracePeriod: 1s, shutdownGracePeriodCriticalPods: 1s, memoryThrottlingFactor: 1
maxParallelImagePulls: 3, imageMaximumGCAge: 121s, containerLogMonitorInterval: 3s, podLogsDir: logs
cpuCFSQuotaPeriod: 0.1s, memorySwap: {swapBehavior: NoSwap}, userNamespaces: {idsPerPod: 131072}
cpuCFSQuotaPeriod: 1s --feature-gates=CustomCPUCFSQuotaPeriod=true
enableSystemLogQuery: true, featureGates: {NodeLogQuery: true}, logging: {format: json}
`
	refusedSettings = `
kubeReserved: {memory: 1GB}
kubeReserved: {memory: -1Gi}
systemReserved: {memroy: 1Gi}
--kube-reserved=cpu
--system-reserved=cpu=lots
maxPods: -5
--max-pods=lots
--max-pods=
--max-pods=2147483648
--port=0
healthzPort: 65536
eventRecordQPS: -1
--registry-qps=1.5
--pod-max-pids=many
--v=high
oomScoreAdj: 1001
nodeStatusMaxImages: -2
nodeLeaseDurationSeconds: -1
containerLogMaxFiles: 1
containerLogMaxSize: 10MB
containerLogMaxWorkers: 0
containerLogMonitorInterval: 2s
--fail-swap-on=no
--rotate-certificates=
--runtime-request-timeout=15
syncFrequency: -1s
--address=localhost
address: nonsense
cpuManagerPolicy: statik
--cpu-manager-policy=
memoryManagerPolicy: static
memoryManagerPolicy: BestEffort
topologyManagerPolicy: single
topologyManagerScope: node
hairpinMode: veth
authorization: {mode: RBAC}
configMapAndSecretChangeDetectionStrategy: watch
memorySwap: {swapBehavior: Limited}
--logging-format=yaml
tlsMinVersion: "1.2"
--tls-cipher-suites=TLS_AES_128_GCM_SHA256,AES256
allowedUnsafeSysctls: [vm.swappiness]
reservedSystemCPUs: 0..1
--reserved-memory=memory=1Gi
reservedMemory: [{limits: {cpu: "1"}}]
qosReserved: {memory: "50"}
tlsCipherSuites: [TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384]
--runtime-request-timeout=0
memoryThrottlingFactor: 1.5
userNamespaces: {idsPerPod: 1000}
evictionHard: {memory.availble: 1Gi}
evictionHard: {memory.available: "0"}
evictionHard: {nodefs.available: 101%}
--eviction-hard=nonsense
--eviction-hard=memory.available=1Gi
--eviction-hard=memory.available<1GB
evictionSoft: {memory.available: 1Gi}
--eviction-soft=memory.available<1Gi --eviction-soft-grace-period=nodefs.available=1m
evictionSoftGracePeriod: {memory.available: "30"}
evictionMinimumReclaim: {memory.available: 0%}
imageGCHighThresholdPercent: 101
imageGCHighThresholdPercent: 80
imageGCHighThresholdPercent: 60 --image-gc-low-threshold=70
imageMaximumGCAge: 2m
shutdownGracePeriod: 500ms
shutdownGracePeriod: 10s, shutdownGracePeriodCriticalPods: 20s
shutdownGracePeriod: 10s, shutdownGracePeriodByPodPriority: [{priority: 0, shutdownGracePeriodSeconds: 5}]
maxParallelImagePulls: 2 --serialize-image-pulls=true
systemCgroups: /system.slice
cgroupsPerQOS: false
enforceNodeAllocatable: [pod]
enforceNodeAllocatable: [none, pods]
--enforce-node-allocatable=pods,kube-reserved
reservedSystemCPUs: "0", systemReservedCgroup: /system.slice
cpuManagerPolicy: static
cpuManagerPolicyOptions: {full-pcpus-only: "true"}
cpuManagerPolicy: static, kubeReserved: {cpu: "1"}, cpuManagerPolicyOptions: {full-cpus-only: "true"}
memoryManagerPolicy: Static
memoryManagerPolicy: Static --reserved-memory=0:memory=1Mi --kube-reserved=memory=1Mi
--exit-on-lock-contention=true
cpuCFSQuotaPeriod: 50ms
cpuCFSQuotaPeriod: 2s --feature-gates=CustomCPUCFSQuotaPeriod=true
enableSystemLogQuery: true
enableSystemLogQuery: true, enableSystemLogHandler: false, featureGates: {NodeLogQuery: true}
crashLoopBackOff: {maxContainerRestartPeriod: 10s}
crashLoopBackOff: {maxContainerRestartPeriod: 6m}, featureGates: {KubeletCrashLoopBackOffMax: true}
imagePullCredentialsVerificationPolicy: AlwaysVerify
serverTLSBootstrap: true --feature-gates=RotateKubeletServerCertificate=false
`
)

func linesOf(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }

func configOf(t *testing.T, line string) *config.NodeConfig {
	t.Helper()
	parts, cfg := strings.Split(" "+line, " --"), withFlags(strs{})
	if err := yaml.Unmarshal([]byte("{"+parts[0]+"}"), &cfg.Kubelet.Config); err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	for _, flag := range parts[1:] {
		name, value, _ := strings.Cut(flag, "=")
		cfg.Kubelet.Flags["--"+name] = value
	}
	return cfg
}

func TestValues(t *testing.T) {
	for _, line := range linesOf(acceptedSettings) {
		for _, version := range []*Version{{Minor: 34}, {Minor: 37}, nil} {
			if err := Validate(configOf(t, line), version, false).Err(); err != nil {
				t.Errorf("%s is refused for %v: %v", line, version, err)
			}
		}
	}
	for _, line := range linesOf(refusedSettings) {
		if got := Validate(configOf(t, line), &Version{Minor: 34}, false).Errors(); len(got) != 1 {
			t.Errorf("%s: got %v, want one error", line, got)
		}
	}
}

func TestCheckpointsGoOutOfDate(t *testing.T) {
	const static = "cpuManagerPolicy: static, "
	cpu, memory := Checkpoints()[0], Checkpoints()[1]
	for _, tt := range []struct {
		checkpoint                 Checkpoint
		saved, before, after, want string
	}{
		{cpu, "none", "", "kubeReserved: {cpu: 2}", ""},
		{cpu, "none", "", "--cpu-manager-policy=static", "from none to static"},
		{cpu, "static", static, "", "from static to none"},
		{cpu, "static", static + "kubeReserved: {cpu: 100m}", static + "systemReserved: {cpu: 1}", ""},
		{cpu, "static", static + "kubeReserved: {cpu: 1}", static + "kubeReserved: {cpu: 1100m}", "to 2 of the CPUs"},
		{cpu, "static", static + "reservedSystemCPUs: '0'", static + "--reserved-cpus=1", "to CPUs 1"},
		{cpu, "static", static, static + "cpuManagerPolicyOptions: {strict-cpu-reservation: 'true'}", "strictly"},
		{memory, "None", "", "memoryManagerPolicy: Static", "from None to Static"},
		{memory, "Static", "memoryManagerPolicy: Static --reserved-memory=0:memory=1Gi",
			"memoryManagerPolicy: Static, reservedMemory: [{limits: {memory: 1Gi}}]", ""},
		{memory, "Static", "memoryManagerPolicy: Static --reserved-memory=0:memory=1Gi",
			"memoryManagerPolicy: Static --reserved-memory=0:memory=2Gi", "to 0:memory=2Gi"},
	} {
		before, after := Layered(configOf(t, tt.before)), Layered(configOf(t, tt.after))
		got := tt.checkpoint.Outdated([]byte(`{"policyName":"`+tt.saved+`"}`), &before, after)
		if !strings.Contains(got, tt.want) || tt.want == "" && got != "" {
			t.Errorf("from %q to %q: got %q, want %q", tt.before, tt.after, got, tt.want)
		}
	}
}
