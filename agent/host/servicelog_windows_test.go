package host

import (
	"os"
	"slices"
	"testing"
	"time"

	"azure-node-agent/test/must"
)

func TestALogCountsFromItsLatestStart(t *testing.T) {
	path := t.TempDir() + `\kubelet.log`
	must.Succeed(t, os.WriteFile(path, []byte("Log file created at: 1\r\nF old\r\nLog file created at: 2\r\nF new\r\n"),
		0o600))
	if lines, err := readTail(path, time.Time{}); err != nil ||
		!slices.Equal(lines, []string{"Log file created at: 2", "F new"}) {
		t.Errorf("got %q, %v", lines, err)
	}
	if lines, err := readTail(path, time.Now().Add(time.Hour)); err != nil || lines != nil {
		t.Errorf("a log from before the start gave %q, %v", lines, err)
	}
}
