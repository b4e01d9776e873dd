// Package ownnode reaches this machine's Node as kubelet does. It goes by the files on the node, because the
// config may be what failed, and because a rollback puts the files back.
package ownnode

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/host"
	"azure-node-agent/steps/facts"
)

const (
	// Timeout is short, since a node can do without all that is asked here.
	Timeout = 2 * time.Second
	// An answer, or the lack of one, serves for this long.
	answerLife = 2 * time.Second
)

// ErrNone says that there is no Node to ask about.
var ErrNone = errors.New("kubelet has no credentials, or does not register")

// Kubelet is the installed one.
type Kubelet struct {
	facts.Given
	Name   string
	Client *kubeapi.Client
}

// Connect sends nothing yet. The caller closes the client.
func Connect(node host.View) (Kubelet, error) {
	installed, _ := facts.Installed(node)
	kubeconfig := node.Paths.Kubeconfig
	if joined := node.Paths.JoinedKubeconfig; installed.KubeletKubeconfig() == joined {
		// Where the two differ, a run that failed may not have come to make or renew the other.
		kubeconfig = joined
	}
	client, err := installed.ClientOf(kubeconfig)
	return Kubelet{installed, installed.RegisteredName(), client}, err
}

// With gives work the Node, which may not exist, and a short deadline.
func With(ctx context.Context, node host.View, work func(context.Context, Kubelet, cluster.Node) error) error {
	if !node.Live() {
		return ErrNone
	}
	kubelet, err := Connect(node)
	if err != nil {
		return ErrNone
	}
	defer kubelet.Client.Close()
	if registers, _ := kubelet.KubeletSetting("register-node", "registerNode"); registers == "false" {
		return ErrNone
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	found, err := memoryOf(ctx).node(ctx, kubelet)
	if err != nil {
		return err
	}
	return work(ctx, kubelet, found)
}

// Get is With for those who only look.
func Get(ctx context.Context, node host.View) (found cluster.Node, err error) {
	err = With(ctx, node, func(_ context.Context, _ Kubelet, seen cluster.Node) error {
		found = seen
		return nil
	})
	return found, err
}

// Relabel gives the Node the labels of the node's files, as far as the cluster lets it.
func Relabel(ctx context.Context, node host.View) error {
	return With(ctx, node, func(ctx context.Context, kubelet Kubelet, found cluster.Node) error {
		if !found.Exists {
			return nil
		}
		changes, err := found.PermittedLabelChanges(ctx, kubelet.Client)
		if err != nil || len(changes) == 0 {
			return err
		}
		state, err := found.Relabel(ctx, kubelet.Client, changes)
		if err == nil {
			Saw(ctx, kubelet.Name, state)
		}
		return err
	})
}

// memory is the latest answer about the Node.
type memory struct {
	mu    sync.Mutex
	name  string
	at    time.Time
	state cluster.NodeState
	err   error
	// registered holds kubelet's flags as they were when a Node was first seen: the run may go on to change them.
	registered map[types.UID]cluster.Marks
}

type memoryKey struct{}

// Remember returns a context under which a run's steps, checks and report share one request for the Node.
func Remember(ctx context.Context) context.Context {
	return context.WithValue(ctx, memoryKey{}, memoryOf(ctx))
}

func memoryOf(ctx context.Context) *memory {
	if shared, found := ctx.Value(memoryKey{}).(*memory); found {
		return shared
	}
	return &memory{registered: map[types.UID]cluster.Marks{}}
}

// Saw passes on what the API server has just said of the Node.
func Saw(ctx context.Context, name string, state cluster.NodeState) {
	m := memoryOf(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.name, m.at, m.state, m.err = name, time.Now(), state, nil
}

func (m *memory) node(ctx context.Context, kubelet Kubelet) (cluster.Node, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// A Node that is missing may be about to appear.
	if m.name != kubelet.Name || time.Since(m.at) > answerLife || m.err == nil && !m.state.Exists {
		m.state, m.err = cluster.GetNode(ctx, kubelet.Client, kubelet.Name)
		m.name, m.at = kubelet.Name, time.Now()
	}
	node := cluster.Node{NodeState: m.state}
	node.Name = kubelet.Name
	if !m.state.Exists {
		return node, m.err
	}
	inFlags, wanted, err := kubelet.marks()
	if _, known := m.registered[node.UID]; !known && err == nil {
		m.registered[node.UID] = inFlags
	}
	node.Wanted, node.Registered = wanted, m.registered[node.UID]
	return node, err
}
