package pool

import (
	"sync"
	"time"
)

// feed holds the latest that a watch has passed on, for a reader that may be slower.
type feed[T any] struct {
	changed chan struct{}

	mu      sync.Mutex
	objects []T
	since   time.Time
}

func newFeed[T any]() *feed[T] { return &feed[T]{changed: make(chan struct{}, 1)} }

func (f *feed[T]) put(objects []T) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.objects = objects; f.since.IsZero() {
		f.since = time.Now()
	}
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

// get also returns the time of the first put, which is zero before it.
func (f *feed[T]) get() ([]T, time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.objects, f.since
}

// clear is for a watch that has ended. It returns the time of the first put.
func (f *feed[T]) clear() (since time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	since, f.since, f.objects = f.since, time.Time{}, nil
	return since
}
