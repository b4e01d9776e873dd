package main

import (
	"golang.org/x/sys/windows"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

const daemonExample = "sc.exe start azure-node-agent"

// thisSystem returns the running machine. No step asks Windows for a kernel setting or an account.
func thisSystem() (system *host.System, done func()) {
	system = &host.System{Services: &host.WindowsServices{}, Kernel: host.Unsupported{}, Accounts: host.Unsupported{}}
	return system, func() {}
}

// mayProvision asks for membership that is in force, which an administrator's is only once elevated.
func mayProvision() error {
	administrators, err := windows.CreateWellKnownSid(windows.WinBuiltinAdministratorsSid)
	if err != nil {
		return err
	}
	if member, err := windows.Token(0).IsMember(administrators); member || err != nil {
		return err
	}
	return fault.New(fault.Usage, "provisioning this machine needs an administrator").
		Fix("use an elevated prompt, or --root DIR to write the files into a folder")
}
