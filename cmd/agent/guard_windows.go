package main

import (
	"github.com/spf13/cobra"
	"golang.org/x/sys/windows/svc"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

func init() {
	extraCommands = append(extraCommands, func() *cobra.Command {
		return &cobra.Command{
			Use: host.GuardCommand, Hidden: true,
			Short: "Be the service that lets kubelet start on this VM only",
			RunE:  func(*cobra.Command, []string) error { return svc.Run(host.GuardService, identityGuard{}) },
		}
	})
}

type identityGuard struct{}

// Execute implements svc.Handler. It decides before it says that it runs, which is when kubelet may start.
func (identityGuard) Execute(_ []string, requests <-chan svc.ChangeRequest, status chan<- svc.Status) (bool, uint32) {
	layout := host.Local()
	system, done := thisSystem()
	defer done()
	node := host.Host{Layout: layout, Files: host.Disk{Layout: layout}, System: system}.View()
	if node.FromAnotherVM() {
		node.TellConsole("kubelet may not start: this disk is from another VM; `agent run` gives it its own identity")
		return true, uint32(fault.KubeletStart)
	}
	for {
		status <- svc.Status{State: svc.Running, Accepts: svc.AcceptStop}
		if request := <-requests; request.Cmd == svc.Stop {
			return false, 0
		}
	}
}
