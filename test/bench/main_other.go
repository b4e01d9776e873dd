//go:build !linux

// Command bench measures how long each way of provisioning takes to make a fresh lab node Ready.
package main

import "log"

func main() { log.Fatal("bench: needs root on Linux") }
