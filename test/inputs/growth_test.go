//go:build linux

package inputs

import (
	"fmt"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/report"
	"azure-node-agent/test/must"
)

// sized has 10 labels, 40 flags, 10 hooks and 10 files of 1 KiB at scale 1. Every fifth file is a secret.
// Only a kubelet newer than the agent knows can be given that many flags.
func sized(scale int, version string) decode.Source {
	labels, flags, files, hooks := object{}, object{}, []object{}, []object{}
	for i := range 40 * scale {
		flags[fmt.Sprint("--flag-", i)] = version
	}
	for i := range 10 * scale {
		labels[fmt.Sprint("example.com/label-", i)] = version
		hooks = append(hooks, object{"name": fmt.Sprint("hook-", i), "command": []string{"/bin/true", version}})
		field := "content"
		if i%5 == 0 {
			field = "secret"
		}
		files = append(files, object{
			"path": fmt.Sprintf("/etc/pool/%d/%d.conf", i/10, i), "restarts": []string{"kubelet"},
			field: strings.Repeat(fmt.Sprintf("%-31s\n", fmt.Sprint(version, " ", i)), 32),
		})
	}
	return layer(object{
		"node": object{"labels": labels}, "kubelet": object{"version": "1.99.0", "flags": flags},
		"files": files, "hooks": hooks,
	})
}

// workloads lead up to a run, and return it.
var workloads = []struct {
	name    string
	prepare func(tb testing.TB, p pool, root string, scale int) func() report.Run
}{
	{"first", func(_ testing.TB, p pool, root string, scale int) func() report.Run {
		first := sized(scale, "a")
		return func() report.Run { return p.run(root, first) }
	}},
	{"again", after(func(scale int) decode.Source { return sized(scale, "a") })},
	{"update", after(func(scale int) decode.Source { return sized(scale, "b") })},
	{"prune", after(func(int) decode.Source { return layer(object{}) })},
}

func after(next func(scale int) decode.Source) func(testing.TB, pool, string, int) func() report.Run {
	return func(tb testing.TB, p pool, root string, scale int) func() report.Run {
		succeeded(tb, p.run(root, sized(scale, "a")))
		second := next(scale)
		return func() report.Run { return p.run(root, second) }
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must.Do(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkGrowth reports CPU time as well, which other work on the machine hardly moves.
func BenchmarkGrowth(b *testing.B) {
	p := newPool(b)
	for _, scale := range []int{1, 10, 100} {
		for _, workload := range workloads {
			b.Run(fmt.Sprintf("%s/%dx", workload.name, scale), func(b *testing.B) {
				b.ReportAllocs()
				var cpu time.Duration
				for b.Loop() {
					b.StopTimer()
					run := workload.prepare(b, p, b.TempDir(), scale)
					runtime.GC()
					b.StartTimer()
					before := cpuTime()
					succeeded(b, run())
					cpu += cpuTime() - before
				}
				b.ReportMetric(cpu.Seconds()*1000/float64(b.N), "cpu-ms/op")
			})
		}
	}
}

// Bytes allocated stand in for time, which a test cannot judge. Quadratic work gives up to a hundredfold.
func TestTenTimesTheInputAllocatesAboutTenTimesAsMuch(t *testing.T) {
	p := newPool(t)
	for _, workload := range workloads {
		allocated := func(scale int) uint64 {
			run := workload.prepare(t, p, t.TempDir(), scale)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			succeeded(t, run())
			runtime.ReadMemStats(&after)
			return after.TotalAlloc - before.TotalAlloc
		}
		if small, large := allocated(3), allocated(30); large > 12*small {
			t.Errorf("%s: %d bytes at 3 times the usual size, and %d at 30", workload.name, small, large)
		}
	}
}
