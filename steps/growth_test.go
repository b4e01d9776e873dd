//go:build linux

package steps

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// Bytes allocated stand in for time, which a test cannot judge. Quadratic work gives up to a hundredfold.
func TestTenTimesTheHooksOrRegistriesAllocateAboutTenTimesAsMuch(t *testing.T) {
	for name, workload := range map[string]struct {
		start string
		item  func(i int) string
	}{
		"hooks": {"hooks:\n", func(i int) string { return fmt.Sprintf("- {name: h%d, command: [/bin/true]}\n", i) }},
		"a chain of hooks": {"hooks:\n- {name: h0, command: [/bin/true]}\n", func(i int) string {
			return fmt.Sprintf("- {name: h%d, command: [/bin/true], after: [hook-h%d]}\n", i+1, i)
		}},
		"registries": {"containerd:\n registries:\n", func(i int) string {
			return fmt.Sprintf("  r%d.example.com: {username: u, password: password-%[1]d, mirrors: ['https://m']}\n", i)
		}},
	} {
		allocated := func(count int) uint64 {
			var items strings.Builder
			for i := range count {
				items.WriteString(workload.item(i))
			}
			n := newVMNode(t)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			n.apply(n.base, workload.start+items.String())
			runtime.ReadMemStats(&after)
			return after.TotalAlloc - before.TotalAlloc
		}
		if small, large := allocated(50), allocated(500); large > 12*small {
			t.Errorf("%s: %d bytes for 50, and %d for 500", name, small, large)
		}
	}
}
