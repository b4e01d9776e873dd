package steps

import (
	"fmt"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/host"
	"azure-node-agent/steps/internal/ownnode"
)

// ErrNoNode says that this machine has no Node to act on.
var ErrNoNode = ownnode.ErrNone

// Self reaches this machine's Node with the credentials that kubelet has now. It sends nothing yet.
func Self(node host.View, log logrus.FieldLogger) (cluster.Self, error) {
	if !node.Live() {
		return cluster.Self{}, ErrNoNode
	}
	if node.FromAnotherVM() {
		return cluster.Self{}, fmt.Errorf("%w: those on this disk are another VM's", ErrNoNode)
	}
	kubelet, err := ownnode.Connect(node)
	if err != nil {
		return cluster.Self{}, fmt.Errorf("%w: %w", ErrNoNode, err)
	}
	if registers, _ := kubelet.KubeletSetting("register-node", "registerNode"); registers == "false" {
		return cluster.Self{}, ErrNoNode
	}
	return cluster.Self{Name: kubelet.Name, Client: kubelet.Client, Log: log}, nil
}
