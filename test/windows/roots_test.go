//go:build linux

package windows

import (
	"crypto/sha1"
	"encoding/pem"
	"fmt"
	"testing"

	"azure-node-agent/test/lab"
)

// Wine resets its root store in each process that opens it, so a removal shows only in the agent's record.
func TestTrustedCAsComeAndGo(t *testing.T) {
	t.Parallel()
	const only, record = "--only=trusted-cas", "azure-node-agent"
	n, first, second := newNode(t), lab.NewAuthority(t).CA, lab.NewAuthority(t).CA
	expectIn := func(store, ca string, want bool) {
		t.Helper()
		block, _ := pem.Decode([]byte(ca))
		key := fmt.Sprintf(`HKLM\SOFTWARE\Microsoft\SystemCertificates\%s\Certificates\%X`, store, sha1.Sum(block.Bytes))
		if got := n.Exec(t, "reg", "query", key).ExitCode == 0; got != want {
			t.Errorf("in the store %s: %t, want %t", store, got, want)
		}
	}
	n.configure(t, map[string]string{}, fmt.Sprintf("trustedCAs: [%q, %q]", first, second))
	n.provision(t, 0, only, "--dry-run")
	expectIn("Root", first, false)

	n.provision(t, 0, only)
	expectIn("Root", first, true)
	expectIn(record, first, true)

	n.configure(t, map[string]string{}, fmt.Sprintf("trustedCAs: [%q]", second))
	n.provision(t, 0, only)
	expectIn(record, first, false)
	expectIn("Root", second, true)

	n.report(t, 0, "reset", "--yes")
	expectIn(record, second, false)
}
