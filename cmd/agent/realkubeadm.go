package main

import (
	"debug/buildinfo"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"syscall"

	"azure-node-agent/agent/fault"
)

// runRealKubeadm returns only if kubeadm cannot be started or, on Windows, with how it ended.
func runRealKubeadm(args []string) error {
	path := realKubeadm()
	if path == "" {
		return fault.New(fault.Usage, "this command is kubeadm's own, and PATH has no kubeadm after the agent's link").
			Fix("install kubeadm in a later folder of PATH")
	}
	if runtime.GOOS != "windows" {
		return fault.New(fault.Usage, "cannot run %s: %w", path,
			syscall.Exec(path, append([]string{path}, args...), os.Environ()))
	}
	child := exec.Command(path, args...)
	child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := child.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); exited || err == nil {
		return exitStatus(child.ProcessState.ExitCode())
	}
	return fault.New(fault.Usage, "cannot run %s: %w", path, err)
}

// realKubeadm prefers one that follows the link in PATH: an earlier one may be a script that calls the link.
func realKubeadm() (first string) {
	afterLink := false
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		switch path, err := exec.LookPath(filepath.Join(dir, "kubeadm")); {
		case err != nil || !filepath.IsAbs(dir):
		case isThisProgram(path):
			afterLink = true
		case afterLink:
			return path
		case first == "":
			first = path
		}
	}
	return first
}

// isThisProgram also knows a copy, or another version.
func isThisProgram(path string) bool {
	own, _ := debug.ReadBuildInfo()
	other, err := buildinfo.ReadFile(path)
	return err == nil && other.Path == own.Path
}
