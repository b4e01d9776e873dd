//go:build linux

// Probe serves guest.Probe inside a VM.
package main

import (
	"log"
	"net"
	"net/rpc"
	"runtime"
	"runtime/debug"

	"azure-node-agent/test/vm/internal/guest"
)

func main() {
	// The watching thread must never have to wait for the collector or for another goroutine.
	debug.SetGCPercent(-1)
	runtime.GOMAXPROCS(8)
	if err := rpc.Register(&guest.Probe{}); err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp4", ":"+guest.Port)
	if err != nil {
		log.Fatal(err)
	}
	rpc.Accept(listener)
}
