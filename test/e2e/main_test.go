//go:build linux

// Package e2e tests the packaged agent on real nodes. Its tests run in parallel, and share one control plane and
// one deb.
package e2e

import (
	"flag"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

func TestMain(m *testing.M) {
	defer lab.Close()
	// These tests mostly wait, so it takes more than one to keep a processor busy. -parallel overrides this.
	must.Do(flag.Set("test.parallel", strconv.Itoa(min(3*runtime.GOMAXPROCS(0), 12))))
	m.Run()
}

var manifestObjects sync.Mutex

// lockManifests gives the rest of the test the objects of `agent manifests`, whose names are fixed.
func lockManifests(t *testing.T) {
	manifestObjects.Lock()
	t.Cleanup(manifestObjects.Unlock)
}

// briefly is for a run that must last until its timeout. On a slow machine a short one may end the run before it
// meets the fault, so try is given twice the time until it reports that it has. The caller judges the last try.
func briefly(timeout time.Duration, try func(timeout string) (metFault bool)) {
	for !try(timeout.String()) && timeout < 30*time.Second {
		timeout *= 2
	}
}
