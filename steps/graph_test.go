package steps

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"

	"azure-node-agent/agent/config"
)

var update = flag.Bool("update", false, "rewrite the manual's table of steps")

func TestTheManualListsEveryStep(t *testing.T) {
	const path = "../docs/steps.md"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	table := []byte("| Step | Does |\n|---|---|\n")
	for _, s := range graph(&config.NodeConfig{}) {
		table = fmt.Appendf(table, "| `%s` | %s |\n", s.name, s.summary)
	}
	listed := regexp.MustCompile(`(?m)^\| Step \| Does \|\n(\|.*\n)+`).Find(page)
	if *update && listed != nil {
		if err := os.WriteFile(path, bytes.Replace(page, listed, table, 1), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(string(table), string(listed)); diff != "" {
		t.Errorf("run `go test ./steps -run Manual -update` (-graph +docs/steps.md):\n%s", diff)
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
