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
