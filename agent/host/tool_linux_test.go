package host

import (
	"strings"
	"testing"
)

func TestAToolsExitStatusCountsThoughItsOutputStaysOpen(t *testing.T) {
	t.Parallel()
	// The child ends once nothing reads it.
	const leaveChild = "while echo; do sleep 0.2; done & "
	if err := RunTool(t.Context(), "sh", "-c", leaveChild+"exit 0"); err != nil {
		t.Errorf("a tool that succeeded: %v", err)
	}
	err := RunTool(t.Context(), "sh", "-c", leaveChild+"echo no disk; exit 3")
	if err == nil || !strings.Contains(err.Error(), "no disk (exit status 3)") {
		t.Errorf("a tool that failed: %v", err)
	}
}
