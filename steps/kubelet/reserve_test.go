package kubelet

import "testing"

func TestReservationsMatchAKS(t *testing.T) {
	for cpus, want := range map[int]int{1: 60, 2: 100, 4: 140, 8: 180, 16: 260, 32: 420, 64: 740} {
		if got := reservedMillicores(cpus); got != want {
			t.Errorf("%d CPUs: got %dm, want %dm", cpus, got, want)
		}
	}
	for _, test := range []struct{ total, maxPods, want int }{
		{8192, 30, 650}, {4096, 70, 1024}, {4099, 70, 1024}, {65536, 0, 2250},
	} {
		if got := reservedMebibytes(test.total, test.maxPods); got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}
