package cluster

import (
	"context"
	"errors"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/cluster/kubeapi"
)

// ErrNotRegistered says that the API server has no Node for this machine.
var ErrNotRegistered = errors.New("is not registered")

// Self acts on this machine's Node and pods, with no more rights than kubelet has. Its methods outlast an API server
// that is away, so their contexts need a deadline.
type Self struct {
	Name   string
	Client *kubeapi.Client
	// Log is told why a request is repeated.
	Log logrus.FieldLogger
}

// Close drops idle connections.
func (s Self) Close() { s.Client.Close() }

func (s Self) retry(ctx context.Context, attempt func(context.Context) error) error {
	return kubeapi.Retry(ctx, s.Log, attempt)
}
