//go:build linux

package lab

import "sync"

// sharedTB reports to the test that first needs a shared thing, but leaves clean-up to Close.
type sharedTB struct{ TB }

func (sharedTB) Cleanup(f func()) { process.Cleanup(f) }

// shared is a value that the first test to need it makes. If that test stops, the next one tries.
type shared[T any] struct {
	mu    sync.Mutex
	made  bool
	value T
}

func (s *shared[T]) get(t TB, build func(TB) T) T {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.made {
		s.value = build(sharedTB{t})
		s.made = true
	}
	return s.value
}

var sharedCluster shared[*Cluster]

// Shared returns one cluster for all the tests of a process. They must not stop it.
func Shared(t TB) *Cluster {
	t.Helper()
	return sharedCluster.get(t, NewCluster)
}
