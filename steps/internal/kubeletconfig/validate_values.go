package kubeletconfig

import (
	"math"
	"strings"
	"time"

	"azure-node-agent/agent/config"
)

// valueRule is what kubelet demands of each of some settings, which are named as for Value.
type valueRule struct {
	check    form
	settings string
}

// valueRules leaves the types of fields to the config's decoder, which has kubelet's own.
func (c *checker) valueRules() []valueRule {
	signal := oneOf(`memory.available allocatableMemory.available pid.available nodefs.available nodefs.inodesFree
		imagefs.available imagefs.inodesFree containerfs.available containerfs.inodesFree`)
	swap := "LimitedSwap NoSwap UnlimitedSwap"
	if c.version.AtLeast(30) {
		swap = "LimitedSwap NoSwap"
	} else if c.known {
		swap = "LimitedSwap UnlimitedSwap"
	}
	memoryPolicies := "None Static"
	if c.windows {
		memoryPolicies = "None BestEffort"
	}
	return []valueRule{
		{boolean, `--anonymous-auth --authentication-token-webhook cgroupsPerQOS --contention-profiling --cpu-cfs-quota
			--enable-controller-attach-detach --enable-debugging-handlers --enable-server --exit-on-lock-contention
			--experimental-allocatable-ignore-eviction --fail-cgroupv1 --fail-swap-on --kernel-memcg-notification
			--local-storage-capacity-isolation --make-iptables-util-chains --protect-kernel-defaults --register-node
			--rotate-certificates serverTLSBootstrap --seccomp-default serializeImagePulls`},
		{duration, `--authentication-token-webhook-cache-ttl --authorization-webhook-cache-authorized-ttl
			--authorization-webhook-cache-unauthorized-ttl --cpu-manager-reconcile-period
			--eviction-pressure-transition-period --file-check-frequency --housekeeping-interval --http-check-frequency
			--image-pull-progress-deadline --log-flush-frequency --minimum-container-ttl-duration
			--node-status-update-frequency --streaming-connection-idle-timeout
			--volume-stats-agg-period imageMinimumGCAge`},
		{lasting(time.Nanosecond, 0), `--runtime-request-timeout`},
		{lasting(0, 0), `syncFrequency imageMaximumGCAge`},
		{lasting(time.Microsecond, time.Second), `cpuCFSQuotaPeriod`},
		{lasting(3*time.Second, 0), `containerLogMonitorInterval`},
		{lasting(time.Second, 5*time.Minute), `crashLoopBackOff.maxContainerRestartPeriod`},
		{gracePeriod, `shutdownGracePeriod shutdownGracePeriodCriticalPods`},

		{whole(math.MinInt32, math.MaxInt32), `--eviction-max-pod-grace-period --maximum-dead-containers
			--maximum-dead-containers-per-container --v`},
		{whole(math.MinInt64, math.MaxInt64), `podPidsLimit`},
		{whole(-1, math.MaxInt32), `nodeStatusMaxImages`},
		{whole(0, math.MaxInt32), `eventBurst eventRecordQPS kubeAPIBurst kubeAPIQPS maxPods nodeLeaseDurationSeconds
			podsPerCore registryBurst registryPullQPS`},
		{whole(0, math.MaxInt64), `maxOpenFiles`},
		{whole(1, math.MaxInt32), `containerLogMaxWorkers maxParallelImagePulls`},
		{whole(2, math.MaxInt32), `containerLogMaxFiles`},
		{whole(0, 31), `iptablesDropBit iptablesMasqueradeBit`},
		{whole(0, 100), `imageGCHighThresholdPercent imageGCLowThresholdPercent`},
		{whole(0, 65535), `healthzPort port readOnlyPort`},
		// In the file, port 0 stands for the default.
		{whole(1, 65535), `--port`},
		{whole(-1000, 1000), `oomScoreAdj`},
		{whole(0, 1_000_000), `tracing.samplingRatePerMillion`},
		{fraction, `memoryThrottlingFactor`},

		{oneOf("AlwaysAllow Webhook"), `authorization.mode`},
		{oneOf("Get Cache Watch"), `configMapAndSecretChangeDetectionStrategy`},
		{oneOf("none static"), `cpuManagerPolicy`},
		{oneOf("promiscuous-bridge hairpin-veth none"), `hairpinMode`},
		{oneOf("NeverVerify NeverVerifyPreloadedImages NeverVerifyAllowlistedImages AlwaysVerify"),
			`imagePullCredentialsVerificationPolicy`},
		{oneOf("text json"), `logging.format`},
		{oneOf(memoryPolicies), `memoryManagerPolicy`},
		{oneOf("None TieredReservation"), `memoryReservationPolicy`},
		{oneOf(swap), `memorySwap.swapBehavior`},
		{orEmpty(oneOf("VersionTLS10 VersionTLS11 VersionTLS12 VersionTLS13")), `tlsMinVersion`},
		{oneOf("none best-effort restricted single-numa-node"), `topologyManagerPolicy`},
		{oneOf("container pod"), `topologyManagerScope`},
		{listOf(cipherSuite), `tlsCipherSuites`},
		{listOf(oneOf(`none pods kube-reserved system-reserved kube-reserved-compressible system-reserved-compressible`)),
			`enforceNodeAllocatable`},
		{listOf(matching(`^(kernel.(shm|msg|sem|domainname)|fs.mqueue|net|user)`, "a sysctl that a pod has to itself")),
			`allowedUnsafeSysctls`},

		{orEmpty(address), `address --healthz-bind-address`},
		{quantity, `containerLogMaxSize`},
		{cpuList, `reservedSystemCPUs`},
		{orEmpty(numaReservations), `reservedMemory`},
		{mapOf("=", oneOf("cpu memory ephemeral-storage pid"), amount), `kubeReserved systemReserved`},
		{mapOf("=", oneOf("memory"), matching(`^0*(100|\d?\d)%$`, "from 0% to 100%")), `qosReserved`},
		{mapOf("<", signal, threshold), `evictionHard evictionSoft`},
		{mapOf("=", signal, lasting(0, 0)), `evictionSoftGracePeriod`},
		{mapOf("=", signal, reclaim), `evictionMinimumReclaim`},
		{mapOf("=", oneOf(`align-by-socket distribute-cpus-across-cores distribute-cpus-across-numa full-pcpus-only
			prefer-align-cpus-by-uncorecache strict-cpu-reservation`), boolean), `cpuManagerPolicyOptions`},
	}
}

// checkValues judges the flag where there is one, as kubelet does, and otherwise the field.
func (c *checker) checkValues() {
	for _, rule := range c.valueRules() {
		for name := range strings.FieldsSeq(rule.settings) {
			at := c.placeOf(name)
			entries, isMap := c.fields.at(name).(map[string]any)
			if isMap && !c.flags.has(flagOf(name)) {
				for _, key := range sortedKeys(entries) {
					c.checkValue(at.Child(key), rule.check, key+separator(name)+spell(key, entries[key]))
				}
			} else if at != nil {
				c.checkValue(at, rule.check, c.Value(name))
			}
		}
	}
}

func (c *checker) checkValue(at config.Field, check form, text string) {
	if err := check(text); err != nil && !c.isRefused(at) {
		c.refusef(at, "%v", err)
	}
}

// refusef only warns if kubelet is newer than the rules.
func (c *checker) refusef(at config.Field, format string, args ...any) {
	if c.version.Minor > newestMinor {
		c.warnf(at, format, args...)
	} else {
		c.errorf(at, format, args...)
	}
}

// isRefused reports whether there is an error at the field or inside it.
func (c *checker) isRefused(at config.Field) bool {
	for _, finding := range c.findings.Errors() {
		if rest, found := strings.CutPrefix(finding.Field+".", at.String()); found && strings.IndexAny(rest, ".[") == 0 {
			return true
		}
	}
	return c.cfg.Undecodable(at)
}

// placeOf returns where the user states a setting, or nil.
func (c *checker) placeOf(name string) config.Field {
	if flag := flagOf(name); c.flags.has(flag) {
		return c.flagField(flag)
	}
	if value := document(c.cfg.Kubelet.Config).at(name); value != nil && value != "" {
		return configField.Child(strings.Split(name, ".")...)
	}
	if value := optionsOf(c.cfg).fields.at(name); value != nil && value != "" && !c.hasBadPatch {
		return patchesField.Child(name)
	}
	return nil
}
