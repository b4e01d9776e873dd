package kubeletconfig

import "sync"

// The tests hold both tables against real Linux kubelets. Bounds that fall in 1.19, in 1.26 to
// 1.28 or after 1.34, and the Windows flags, could not be checked that way.

// knownFlags has every flag of the supported kubelets, and older ones that configs still carry.
var knownFlags = sync.OnceValue(func() map[string]span {
	return byName(map[span]string{
		{}: `address allowed-unsafe-sysctls anonymous-auth authentication-token-webhook
			authentication-token-webhook-cache-ttl authorization-mode
			authorization-webhook-cache-authorized-ttl authorization-webhook-cache-unauthorized-ttl
			bootstrap-kubeconfig cert-dir cgroup-driver cgroup-root cgroups-per-qos client-ca-file
			cloud-provider cluster-dns cluster-domain config container-log-max-files
			container-log-max-size container-runtime-endpoint contention-profiling cpu-cfs-quota
			cpu-cfs-quota-period cpu-manager-policy cpu-manager-reconcile-period
			enable-controller-attach-detach enable-debugging-handlers enable-server
			enforce-node-allocatable event-burst event-qps eviction-hard
			eviction-max-pod-grace-period eviction-minimum-reclaim
			eviction-pressure-transition-period eviction-soft eviction-soft-grace-period
			exit-on-lock-contention experimental-allocatable-ignore-eviction
			experimental-mounter-path fail-swap-on feature-gates file-check-frequency hairpin-mode
			healthz-bind-address healthz-port help hostname-override housekeeping-interval
			http-check-frequency image-gc-high-threshold image-gc-low-threshold
			image-service-endpoint kube-api-burst kube-api-content-type kube-api-qps kube-reserved
			kube-reserved-cgroup kubeconfig kubelet-cgroups lock-file log-flush-frequency
			make-iptables-util-chains manifest-url manifest-url-header max-open-files max-pods
			maximum-dead-containers maximum-dead-containers-per-container
			minimum-container-ttl-duration minimum-image-ttl-duration node-ip node-labels
			node-status-max-images node-status-update-frequency oom-score-adj pod-cidr
			pod-manifest-path pod-max-pids pods-per-core port protect-kernel-defaults provider-id
			qos-reserved read-only-port register-node register-with-taints registry-burst
			registry-qps reserved-cpus resolv-conf root-dir rotate-certificates
			rotate-server-certificates runonce runtime-cgroups runtime-request-timeout
			serialize-image-pulls streaming-connection-idle-timeout sync-frequency system-cgroups
			system-reserved system-reserved-cgroup tls-cert-file tls-cipher-suites tls-min-version
			tls-private-key-file topology-manager-policy v version vmodule volume-plugin-dir
			volume-stats-agg-period windows-priorityclass windows-service`,
		{gone: 17}: `allow-privileged api-servers cadvisor-port containerized docker-disable-shared-pid
			enable-custom-metrics experimental-allowed-unsafe-sysctls experimental-fail-swap-on
			experimental-qos-reserved google-json-key host-ipc-sources host-network-sources
			host-pid-sources require-kubeconfig`,
		{gone: 19}: `bootstrap-checkpoint-path experimental-dockershim`,
		{gone: 21}: `enable-cadvisor-json-endpoints`,
		{gone: 22}: `chaos-chance redirect-container-streaming`,
		{gone: 23}: `experimental-bootstrap-kubeconfig seccomp-profile-root`,
		{gone: 24}: `cni-bin-dir cni-cache-dir cni-conf-dir docker docker-endpoint
			docker-env-metadata-whitelist docker-only docker-root docker-tls docker-tls-ca
			docker-tls-cert docker-tls-key dynamic-config-dir
			experimental-check-node-capabilities-before-mount experimental-dockershim-root-directory
			image-pull-progress-deadline network-plugin network-plugin-mtu non-masquerade-cidr
			really-crash-for-testing`,
		{gone: 25}: `experimental-kernel-memcg-notification`,
		{gone: 26}: `add-dir-header alsologtostderr log-backtrace-at log-dir log-file log-file-max-size
			logtostderr skip-headers skip-log-headers stderrthreshold`,
		{gone: 27}: `container-runtime master-service-namespace`,
		{gone: 30}: `azure-container-registry-config`,
		{gone: 31}: `iptables-drop-bit iptables-masquerade-bit keep-terminated-pod-volumes`,
		{gone: 34}: `cloud-config register-schedulable`,
		{gone: 35}: `pod-infra-container-image`,
		{gone: 37}: `application-metrics-count-limit boot-id-file container-hints containerd
			enable-load-reader event-storage-age-limit event-storage-event-limit
			global-housekeeping-interval log-cadvisor-usage machine-id-file
			storage-driver-buffer-duration storage-driver-db storage-driver-host
			storage-driver-password storage-driver-secure storage-driver-table storage-driver-user`,
		{since: 19}:           `kernel-memcg-notification logging-format`,
		{since: 19, gone: 37}: `containerd-namespace`,
		{since: 20}: `image-credential-provider-bin-dir image-credential-provider-config
			topology-manager-scope`,
		{since: 20, gone: 24}: `experimental-logging-sanitization`,
		{since: 20, gone: 26}: `one-output`,
		{since: 21}:           `memory-manager-policy reserved-memory`,
		{since: 22}:           `cpu-manager-policy-options seccomp-default`,
		{since: 23}:           `log-json-info-buffer-size log-json-split-stream`,
		{since: 25}:           `local-storage-capacity-isolation`,
		{since: 26}:           `topology-manager-policy-options`,
		{since: 28}:           `config-dir`,
		{since: 30}:           `log-text-info-buffer-size log-text-split-stream`,
		{since: 31}:           `fail-cgroupv1`,
	})
})

// laterFields has the KubeletConfiguration fields that the oldest supported kubelet lacks. No
// field has ever been removed.
var laterFields = sync.OnceValue(func() map[string]span {
	return byName(map[span]string{
		{since: 18}: `showHiddenMetricsForVersion`,
		{since: 19}: `enableServer enableSystemLogHandler kernelMemcgNotification logging nodeStatusMaxImages
			providerID runOnce volumePluginDir`,
		{since: 20}: `shutdownGracePeriod shutdownGracePeriodCriticalPods topologyManagerScope`,
		{since: 21}: `enableDebugFlagsHandler enableProfilingHandler memoryManagerPolicy reservedMemory`,
		{since: 22}: `cpuManagerPolicyOptions memorySwap memoryThrottlingFactor seccompDefault`,
		{since: 23}: `registerNode registerWithTaints shutdownGracePeriodByPodPriority`,
		{since: 25}: `localStorageCapacityIsolation tracing`,
		{since: 26}: `topologyManagerPolicyOptions`,
		{since: 27}: `containerRuntimeEndpoint enableSystemLogQuery imageServiceEndpoint maxParallelImagePulls`,
		{since: 29}: `imageMaximumGCAge`,
		{since: 30}: `containerLogMaxWorkers containerLogMonitorInterval podLogsDir`,
		{since: 31}: `failCgroupV1`,
		{since: 32}: `crashLoopBackOff singleProcessOOMKill`,
		{since: 33}: `imagePullCredentialsVerificationPolicy mergeDefaultEvictionSettings
			preloadedImagesVerificationAllowlist userNamespaces`,
		{since: 36}: `memoryReservationPolicy tlsCurvePreferences`,
		{since: 37}: `defaultPodSysctls`,
	})
})
