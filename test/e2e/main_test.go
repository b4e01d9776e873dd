//go:build linux

// Package e2e tests the packaged agent on real nodes. Its tests share one control plane and one deb.
package e2e

import (
	"testing"

	"azure-node-agent/test/lab"
)

func TestMain(m *testing.M) {
	defer lab.Close()
	m.Run()
}
