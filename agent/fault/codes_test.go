package fault

import (
	"os"
	"regexp"
	"testing"

	"azure-node-agent/test/must"
)

func TestTheManualListsEveryExitCode(t *testing.T) {
	manual := must.Value(os.ReadFile("../../docs/reference/exit-codes.md"))
	codes := regexp.MustCompile(`(\w+) +Code = (\d+)`).FindAllSubmatch(must.Value(os.ReadFile("codes.go")), -1)
	if len(codes) == 0 {
		t.Fatal("found no code in codes.go")
	}
	for _, code := range codes {
		if !regexp.MustCompile(`(?m)^\| (\d+, )*` + string(code[2]) + `(, \d+)* \|`).Match(manual) {
			t.Errorf("docs/reference/exit-codes.md has no row for %s (%s)", code[2], code[1])
		}
	}
}
