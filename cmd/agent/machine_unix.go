//go:build unix

package main

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	sd "github.com/coreos/go-systemd/v22/daemon"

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
	// It does nothing in a process that systemd did not start as Type=notify.
	notify := func(state string) { _, _ = sd.SdNotify(false, state) }
	watchdog, _ := sd.SdWatchdogEnabled(false)
	options.Resync, options.Heartbeat = resync, watchdog/3
	options.Alive = func() { notify(sd.SdNotifyWatchdog) }
	options.Say = func(line string) { notify("STATUS=" + line) }
	notify(sd.SdNotifyReady)
	return daemon.Run(ctx, options)
}
