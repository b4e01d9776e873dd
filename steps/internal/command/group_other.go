//go:build !linux && !windows

package command

import "os/exec"

// runAsGroup needs no group on a system that is never a node.
func runAsGroup(program *exec.Cmd) error { return program.Run() }
