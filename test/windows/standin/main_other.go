//go:build !windows

package main

import "log"

func main() { log.Fatal("this program is for Windows") }
