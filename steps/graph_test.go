package steps

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"azure-node-agent/agent/config"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/step"
)

var update = flag.Bool("update", false, "rewrite the manual's table of steps")

func TestTheManualListsEveryStep(t *testing.T) {
	const path = "../docs/reference/steps.md"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	table := []byte("| Step | Does |\n|---|---|\n")
	for _, s := range graph(facts.New(Options{})) {
		table = fmt.Appendf(table, "| `%s` | %s |\n", s.Name, s.Summary)
	}
	listed := regexp.MustCompile(`(?m)^\| Step \| Does \|\n(\|.*\n)+`).Find(page)
	if *update && listed != nil {
		if err := os.WriteFile(path, bytes.Replace(page, listed, table, 1), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(string(table), string(listed)); diff != "" {
		t.Errorf("run `go test ./steps -run Manual -update` (-graph +docs/reference/steps.md):\n%s", diff)
	}
}

func TestTrustAndIdentityComeBeforeTheServices(t *testing.T) {
	needs := workerNeeds()
	for later, earlier := range map[string][]string{
		step.Containerd: {"trusted-cas", "proxy"},
		step.Kubelet: {"trusted-cas", "proxy", "identity", "identity-guard", step.Certificates, step.Kubeconfig,
			step.KubeletConfig, step.Containerd, step.Kernel},
	} {
		for _, name := range earlier {
			if pathTo(later, name, needs, map[string]bool{}) == nil {
				t.Errorf("%s does not need %s", later, name)
			}
		}
	}
}

func TestTheReadmeDrawsOnlyRealNeeds(t *testing.T) {
	readme, err := os.ReadFile("../README.md")
	if err != nil {
		t.Fatal(err)
	}
	chains := regexp.MustCompile(`(?m)^.* --> .*$`).FindAllString(string(readme), -1)
	if len(chains) == 0 {
		t.Fatal("the README has no graph")
	}
	needs := workerNeeds()
	for _, chain := range chains {
		names := strings.Split(strings.TrimSpace(chain), " --> ")
		for i, later := range names[1:] {
			if pathTo(later, names[i], needs, map[string]bool{}) == nil {
				t.Errorf("%s does not need %s", later, names[i])
			}
		}
	}
}

func workerNeeds() map[string][]string {
	needs := map[string][]string{}
	for _, s := range Graph(Options{Config: &config.NodeConfig{}}) {
		needs[s.Name] = s.Needs
	}
	return needs
}
