package steps

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"azure-node-agent/agent/config"
)

func TestTheManualListsEveryStep(t *testing.T) {
	page, err := os.ReadFile("../docs/steps.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range graph(&config.NodeConfig{}) {
		if row := fmt.Sprintf("| `%s` | %s |", s.name, s.summary); !strings.Contains(string(page), row) {
			t.Errorf("docs/steps.md lacks the row %s", row)
		}
	}
}

func TestTrustAndIdentityComeBeforeTheServices(t *testing.T) {
	needs := map[string][]string{}
	for _, s := range Graph(Options{Config: &config.NodeConfig{}}) {
		needs[s.Name] = s.Needs
	}
	for later, earlier := range map[string][]string{
		stepContainerd: {"trusted-cas", "proxy"},
		stepKubelet:    {"trusted-cas", "proxy", "identity", "identity-guard", stepCertificates, stepKubeconfig, stepKubeletConfig, stepContainerd, stepKernel},
	} {
		for _, name := range earlier {
			if pathTo(later, name, needs, map[string]bool{}) == nil {
				t.Errorf("%s does not need %s", later, name)
			}
		}
	}
}
