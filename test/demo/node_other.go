//go:build !linux

package main

import (
	"fmt"

	"azure-node-agent/test/lab"
)

func provisionNode(lab.TB) bool {
	fmt.Println("A real node needs root on Linux, so this demo provisions a folder.")
	return false
}
