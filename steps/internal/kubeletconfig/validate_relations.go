package kubeletconfig

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"azure-node-agent/agent/config"
)

// relation is what kubelet demands of several settings together. The first that the user states is blamed.
type relation struct {
	settings string
	broken   bool
	message  string
}

// http2Suite is what the HTTP/2 server of the kubelets that the tests run will not start without.
var http2Suite = regexp.MustCompile(`ECDHE_(RSA|ECDSA)_WITH_AES_128_GCM_SHA256`)

func (c *checker) relations() []relation {
	isSet := func(name string) bool { return c.Value(name) != "" }
	lasts := func(name string) time.Duration { return durationOf(c.Value(name)) }
	enforced := splitList(c.Value("enforceNodeAllocatable"))
	enforces := func(what string) bool {
		return slices.Contains(enforced, what) || slices.Contains(enforced, what+"-compressible")
	}
	low, high := numberOf(c.Value("imageGCLowThresholdPercent")), numberOf(c.Value("imageGCHighThresholdPercent"))
	youngest := cmp.Or(lasts("imageMinimumGCAge"), 2*time.Minute)
	graceless := slices.DeleteFunc(sortedKeys(c.entries("evictionSoft")), func(signal string) bool {
		threshold := c.entries("evictionSoft")[signal]
		return c.entries("evictionSoftGracePeriod")[signal] != "" || threshold == "0%" || threshold == "100%"
	})
	staticCPUs, cpus := c.Value("cpuManagerPolicy") == "static", c.reservation("cpu")
	perNode, inAll := c.memoryReservations()
	return []relation{
		{"imageGCLowThresholdPercent imageGCHighThresholdPercent", low >= high,
			fmt.Sprintf("image collection's low threshold, %d, must be below its high one, %d", low, high)},
		{"imageMaximumGCAge imageMinimumGCAge", lasts("imageMaximumGCAge") > 0 && lasts("imageMaximumGCAge") <= youngest,
			fmt.Sprintf("imageMaximumGCAge must be longer than imageMinimumGCAge, %s", youngest)},
		{"evictionSoft evictionSoftGracePeriod", len(graceless) > 0,
			"a soft threshold needs a grace period: add " + strings.Join(graceless, " and ") + " to evictionSoftGracePeriod"},
		{"shutdownGracePeriodCriticalPods shutdownGracePeriod",
			lasts("shutdownGracePeriodCriticalPods") > lasts("shutdownGracePeriod"),
			"shutdownGracePeriodCriticalPods is a part of shutdownGracePeriod, and cannot be longer"},
		{"shutdownGracePeriodByPodPriority shutdownGracePeriod",
			isSet("shutdownGracePeriodByPodPriority") && lasts("shutdownGracePeriod") > 0,
			"kubelet takes shutdownGracePeriodByPodPriority or shutdownGracePeriod: keep one"},
		{"maxParallelImagePulls serializeImagePulls",
			numberOf(c.Value("maxParallelImagePulls")) > 1 && isTrue(c.Value("serializeImagePulls")),
			"maxParallelImagePulls above 1 needs serializeImagePulls to be false"},
		{"enableSystemLogQuery enableSystemLogHandler",
			isTrue(c.Value("enableSystemLogQuery")) && isFalse(c.Value("enableSystemLogHandler")),
			"enableSystemLogQuery needs enableSystemLogHandler"},
		{"preloadedImagesVerificationAllowlist imagePullCredentialsVerificationPolicy",
			isSet("preloadedImagesVerificationAllowlist") &&
				c.Value("imagePullCredentialsVerificationPolicy") != "NeverVerifyAllowlistedImages",
			"the allowlist needs imagePullCredentialsVerificationPolicy to be NeverVerifyAllowlistedImages"},
		{"userNamespaces.idsPerPod", numberOf(c.Value("userNamespaces.idsPerPod"))%65536 != 0,
			"must be a multiple of 65536"},
		{"tlsCipherSuites tlsMinVersion", isSet("tlsCipherSuites") && c.Value("tlsMinVersion") != "VersionTLS13" &&
			!http2Suite.MatchString(c.Value("tlsCipherSuites")) && !c.version.AtLeast(35),
			"HTTP/2 needs TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256 or TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"},
		{"--exit-on-lock-contention", isTrue(c.Value("--exit-on-lock-contention")) && !isSet("--lock-file"),
			"needs --lock-file"},

		{"systemCgroups cgroupRoot", isSet("systemCgroups") && !isSet("cgroupRoot"), "systemCgroups needs cgroupRoot"},
		{"cgroupsPerQOS enforceNodeAllocatable",
			!c.windows && isFalse(c.Value("cgroupsPerQOS")) && len(enforced) > 0 && !enforces("none"),
			"without cgroupsPerQOS nothing can be enforced: make enforceNodeAllocatable empty"},
		{"enforceNodeAllocatable", enforces("none") && len(enforced) > 1, "none must stand alone"},
		{"enforceNodeAllocatable kubeReservedCgroup", enforces("kube-reserved") && !isSet("kubeReservedCgroup"),
			"enforcing kube-reserved needs kubeReservedCgroup"},
		{"enforceNodeAllocatable systemReservedCgroup", enforces("system-reserved") && !isSet("systemReservedCgroup"),
			"enforcing system-reserved needs systemReservedCgroup"},
		{"reservedSystemCPUs kubeReservedCgroup", isSet("reservedSystemCPUs") && isSet("kubeReservedCgroup"),
			"kubelet takes reservedSystemCPUs or kubeReservedCgroup: keep one"},
		{"reservedSystemCPUs systemReservedCgroup", isSet("reservedSystemCPUs") && isSet("systemReservedCgroup"),
			"kubelet takes reservedSystemCPUs or systemReservedCgroup: keep one"},

		{"cpuManagerPolicyOptions cpuManagerPolicy", isSet("cpuManagerPolicyOptions") && !staticCPUs,
			"cpuManagerPolicyOptions needs cpuManagerPolicy to be static"},
		{"cpuManagerPolicy kubeReserved systemReserved reservedSystemCPUs",
			staticCPUs && cpus.IsZero() && !isSet("reservedSystemCPUs") && !c.cfg.Kubelet.Reserve.CPU,
			"the static policy needs some CPU kept from pods: set kubelet.reserve.cpu, kubeReserved.cpu or reservedSystemCPUs"},
		{"reservedMemory memoryManagerPolicy kubeReserved systemReserved evictionHard",
			c.Value("memoryManagerPolicy") == "Static" && !inAll.IsZero() && perNode.Cmp(inAll) != 0,
			fmt.Sprintf("with the Static policy reservedMemory must add up to %s, as kubeReserved, systemReserved "+
				"and evictionHard do, and not to %s", &inAll, &perNode)},
	}
}

// memoryReservations returns the sum over the NUMA nodes, and what it must be: zero if that depends on the VM.
func (c *checker) memoryReservations() (perNode, inAll resource.Quantity) {
	for node := range strings.SplitSeq(c.Value("reservedMemory"), ";") {
		_, limits, _ := strings.Cut(node, ":")
		perNode.Add(quantityOf(splitPairs(limits)["memory"]))
	}
	threshold := c.entries(fieldEvictionHard)["memory.available"]
	if strings.HasSuffix(threshold, "%") || c.cfg.Kubelet.Reserve.Memory && c.entries("kubeReserved")["memory"] == "" {
		return perNode, inAll
	}
	if !c.flags.has(flagOf(fieldEvictionHard)) && c.fields[fieldEvictionHard] == nil {
		threshold = defaultThresholds(c.version, c.windows)["memory.available"]
	}
	inAll = c.reservation("memory")
	inAll.Add(quantityOf(threshold))
	return perNode, inAll
}

// gatedSettings are refused while their feature gate is off. It is on by default from the version given.
var gatedSettings = []struct {
	setting, gate string
	onFrom        int
}{
	{"serverTLSBootstrap", "RotateKubeletServerCertificate", oldestMinor},
	{"shutdownGracePeriod", "GracefulNodeShutdown", 21},
	{"shutdownGracePeriodByPodPriority", "GracefulNodeShutdownBasedOnPodPriority", 24},
	{"imageMaximumGCAge", "ImageMaximumGCAge", 30},
	{"memorySwap.swapBehavior", "NodeSwap", 30},
	{"crashLoopBackOff.maxContainerRestartPeriod", "KubeletCrashLoopBackOffMax", 35},
	{"imagePullCredentialsVerificationPolicy", "KubeletEnsureSecretPulledImages", 35},
	{"cpuCFSQuotaPeriod", "CustomCPUCFSQuotaPeriod", 36},
	{"enableSystemLogQuery", "NodeLogQuery", 36},
	{"defaultPodSysctls", "DefaultPodSysctls", newestMinor + 1},
}

func (c *checker) gateRelations() (relations []relation) {
	allOn := isTrue(c.gate("AllAlpha")) || isTrue(c.gate("AllBeta"))
	for _, gated := range gatedSettings {
		value := c.Value(gated.setting)
		if duration(value) == nil {
			value = durationOf(value).String()
		}
		used := value != kubeletDefaults[gated.setting] && value != "0s" && !isFalse(value)
		off := isFalse(c.gate(gated.gate)) || c.gate(gated.gate) == "" && c.before(gated.onFrom) && !allOn
		if gated.setting == "cpuCFSQuotaPeriod" && !c.version.AtLeast(20) {
			continue // Those kubelets only ignore it.
		}
		relations = append(relations, relation{gated.setting + " " + fieldGates, used && off,
			fmt.Sprintf("%s needs the feature gate %s=true", gated.setting, gated.gate)})
	}
	return relations
}

// checkRelations only warns of what the cluster's kubelet-config, if that is still to come, may put right.
func (c *checker) checkRelations(clusterToCome bool) {
	for _, r := range append(c.relations(), c.gateRelations()...) {
		if !r.broken {
			continue
		}
		var stated []config.Field
		settled := true
		for name := range strings.FieldsSeq(r.settings) {
			at := c.placeOf(name)
			if at != nil {
				stated = append(stated, at)
			}
			// A map gains the cluster's keys.
			settled = settled && at != nil && (c.flags.has(flagOf(name)) && name != fieldGates || c.fields.section(name) == nil)
		}
		switch {
		case slices.ContainsFunc(stated, c.isRefused):
		case stated == nil:
			c.refusef(configField, "in the cluster's kubelet-config, %s", r.message)
		case clusterToCome && !settled:
			c.warnf(stated[0], "%s, unless the cluster's kubelet-config sees to that", r.message)
		default:
			c.refusef(stated[0], "%s", r.message)
		}
	}
}
