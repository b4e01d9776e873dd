//go:build unix

package main

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"azure-node-agent/agent/daemon"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/systemd"
)

const daemonExample = "systemctl enable --now azure-node-agent"

// thisSystem returns the running machine. The caller must call done.
func thisSystem() (system *host.System, done func()) {
	services := &systemd.Manager{}
	return &host.System{Services: services, Kernel: host.LinuxKernel{}, Accounts: host.ShadowAccounts{}}, services.Close
}

func mayProvision() error {
	switch {
	case runtime.GOOS != "linux":
		return fault.New(fault.Usage, "the agent provisions only Linux and Windows machines").
			Fix("use --root DIR to write the files into a folder")
	case os.Geteuid() != 0:
		return fault.New(fault.Usage, "provisioning this machine needs root").
			Fix("use sudo, or --root DIR to write the files into a folder")
	}
	return nil
}

// supervised runs the daemon, and keeps systemd informed.
func supervised(ctx context.Context, options daemon.Options) error {
	signal.Reset(syscall.SIGHUP)
	resync := make(chan os.Signal, 1)
	signal.Notify(resync, syscall.SIGHUP)
	options.Resync, options.Alive, options.Heartbeat = resync, systemd.NotifyAlive, systemd.Heartbeat()
	options.Say = func(line string) {
		log.Info(line)
		systemd.NotifyStatus(line)
	}
	systemd.NotifyReady()
	return daemon.Run(ctx, options)
}
