package config

import (
	"slices"
	"strings"
	"testing"
)

// worksOnWindows lists the settings, without list indexes and map keys, that have their effect on Windows.
var worksOnWindows = strings.Fields(`apiVersion kind role trustedCAs successMarker
	node.name node.ips node.ipFamilies node.labels node.taints
	cluster.apiServer cluster.ca cluster.apiServerCert cluster.dnsIP
	credentials.clientCert credentials.clientKey
	discovery.bootstrapToken.token discovery.bootstrapToken.apiServerEndpoint discovery.bootstrapToken.caCertHashes
	discovery.bootstrapToken.unsafeSkipCAVerification discovery.file.kubeConfigPath
	discovery.managedIdentity.audience discovery.managedIdentity.identity discovery.tlsBootstrapToken discovery.timeout
	discovery.caCertPath kubelet.patches kubelet.patchDirectory
	kubelet.version kubelet.path kubelet.flags kubelet.config kubelet.waitFor kubelet.waitTimeout kubelet.unmanaged
	cloudProvider.write cloudProvider.readSecret cloudProvider.config cloudProvider.clientCert cloudProvider.environment
	imds.endpoint imds.timeout imds.disabled network.wireServer network.imds
	keyVault.identity keyVault.allowedHosts keyVault.timeout
	containerd.configFile containerd.sandboxImage containerd.config
	files.path files.content files.secret files.base64 files.mode files.restarts
	hooks.name hooks.command hooks.env hooks.secretEnv hooks.after hooks.before hooks.timeout hooks.when
	daemon.repairDrift daemon.resync daemon.metricsFile daemon.provisionAtBoot
	maintenance.drainOn maintenance.approve maintenance.disabled health.listen
	rollout.pool rollout.maxUnavailable rollout.soak rollout.drain`)

func TestEverySettingWorksOnWindowsOrIsRefusedThere(t *testing.T) {
	var settings []string
	everySetting().walkFields(func(_ setting, setting string) {
		settings = append(settings, setting)
		if slices.Contains(worksOnWindows, setting) == (windowsRefusal(setting) != "") {
			t.Errorf("%s must be in exactly one of worksOnWindows and refusedOnWindows", setting)
		}
	})
	for _, listed := range worksOnWindows {
		if !slices.Contains(settings, listed) {
			t.Errorf("worksOnWindows lists %s, which is no setting", listed)
		}
	}
}
