package lab

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// program is the TB of code that is not a test, and of clean-up that no one test owns.
type program struct {
	mu       sync.Mutex
	cleanups []func()
	failed   atomic.Bool
}

func (*program) Helper() {}

func (*program) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (p *program) Fatalf(format string, args ...any) {
	p.failed.Store(true)
	p.Logf(format, args...)
	runtime.Goexit()
}

func (p *program) Skipf(format string, args ...any) { p.Fatalf(format, args...) }

func (p *program) Failed() bool { return p.failed.Load() }

func (p *program) Cleanup(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, f)
}

func (p *program) cleanUp() {
	p.mu.Lock()
	cleanups := p.cleanups
	p.cleanups = nil
	p.mu.Unlock()
	for _, f := range slices.Backward(cleanups) {
		await(f)
	}
}

// await calls f, which may end its goroutine.
func await(f func()) {
	var wg sync.WaitGroup
	wg.Go(f)
	wg.Wait()
}

// Scope is to a program what t.Run is to a test: it calls f, cleans up after it, and reports success.
func Scope(f func(TB)) bool {
	p := &program{}
	await(func() { f(p) })
	p.cleanUp()
	return !p.Failed()
}

// Main is the body of a program that uses the lab. It does not return.
func Main(f func(TB)) {
	ok := Scope(f)
	Close()
	if !ok {
		os.Exit(1)
	}
	os.Exit(0)
}

// process owns what tests share.
var process program

// Close stops what tests shared and removes its files, which otherwise happens just after the process ends.
func Close() { process.cleanUp() }
