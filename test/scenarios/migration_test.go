//go:build linux

package scenarios

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"azure-node-agent/agent/config"
	"azure-node-agent/steps"
	"azure-node-agent/test/lab"
)

// scriptFunctions are those of cse_config.sh, from aks-engine in 2020 to aks-engine-azurestack in 2026.
const scriptFunctions = `
	systemctlEnableAndStart systemctlEtcd configureAdminUser configureEtcdUser configureSecrets configureEtcd
	configureChrony ensureChrony disableSystemdResolved ensureRPC ensureAuditD ensureCron generateAggregatedAPICerts
	configureKubeletServerCert configureK8s installNetworkPlugin installCNI installAzureCNI configureCNI
	configureCNIIPTables configureAzureCNI enableCRISystemdMonitor installContainerd ensureContainerd
	ensureNoBridgeDocker0 ensureDocker ensureKMS ensureKMSKeyvaultKey ensureDHCPv6 ensureKubelet ensureAddons
	replaceAddonsInit ensureKubeAddonManager ensureLabelNodes ensureTaints ensureJournal installKubeletAndKubectl
	ensureK8sControlPlane ensureLabelExclusionForAzurePolicyAddon ensureEtcd createKubeManifestDir writeKubeConfig
	configClusterAutoscalerAddon configACIConnectorAddon configAzurePolicyAddon configAddons installNvidiaDrivers
	configGPUDrivers ensureGPUDrivers installSGXDrivers cleanUpContainerImages cleanUpGPUDrivers cleanUpContainerd
	removeEtcd exit_cse`

func TestTheMigrationPageMapsEveryFunctionToRealSteps(t *testing.T) {
	page, err := os.ReadFile(lab.RepoPath(t, "docs/reference/aks-engine.md"))
	if err != nil {
		t.Fatal(err)
	}
	var known, mapped []string
	for _, step := range steps.Graph(steps.Options{Config: &config.NodeConfig{}}) {
		known = append(known, step.Name)
	}
	_, table, _ := strings.Cut(string(page), "| Function | Step | Notes |\n|---|---|---|\n")
	for _, row := range regexp.MustCompile(`(?m)^\|(.*)\|(.*)\|(.*)\|$`).FindAllStringSubmatch(table, -1) {
		mapped = append(mapped, codeSpans(row[1])...)
		named := codeSpans(row[2])
		if len(named) == 0 && strings.TrimSpace(row[3]) == "" {
			t.Errorf("%s has no step and no reason", row[1])
		}
		for _, name := range named {
			if !slices.Contains(known, name) {
				t.Errorf("%s: there is no step %s", row[1], name)
			}
		}
	}
	for function := range strings.FieldsSeq(scriptFunctions) {
		if !slices.Contains(mapped, function) {
			t.Errorf("the page lacks %s", function)
		}
	}
}

func codeSpans(cell string) (spans []string) {
	for _, match := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(cell, -1) {
		spans = append(spans, match[1])
	}
	return spans
}
