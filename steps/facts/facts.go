// Package facts holds what several subjects share: this node, its cluster, its kubelet and the config's values.
// A step asks for a fact, and never relies on another step having run, so any selection of steps works.
package facts

import (
	"context"
	"io"
	"sync"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/metadata"
	"azure-node-agent/metadata/keyvault"
	"azure-node-agent/steps/internal/kubeletconfig"
)

// Options is everything that the steps plan from.
type Options struct {
	Config *config.NodeConfig
	// Request gives the config again.
	Request load.Request
	Host    host.View
	// Instance, if set, is used in place of IMDS.
	Instance *metadata.Instance
	// ReadFile reads a file that the config names. Default: Host.ReadReferenced.
	ReadFile func(path string) ([]byte, error)
	// Offline keeps the run from asking the cluster. What only the cluster knows is then left out, so
	// it is for a dry run or a folder alone.
	Offline bool
	// WithoutKubelet says that --only or --skip leaves out the step that starts it.
	WithoutKubelet bool
	// Takeover is set by WithTakeover, on a node that kubeadm joined.
	Takeover *Takeover
	// Log takes progress, such as retries. Warnings belong in a step's plan.
	Log logrus.FieldLogger
}

// Run fetches the facts of one run, each when a step first asks. Its methods may be called concurrently.
// A subject sees it through an interface that names the facts it takes.
type Run struct {
	Given

	vm                     Once[*metadata.Instance]
	node                   Once[Node]
	files                  Once[map[string]int]
	cloud                  Once[metadata.Cloud]
	vault                  Once[*keyvault.Client]
	cluster                Once[Cluster]
	clientCredentials      Once[ClientCredentials]
	membership             Once[Membership]
	kubeletVersion         Once[kubeletconfig.Version]
	kubeletSetup           Once[*KubeletSetup]
	kubeletSettings        Once[kubeletconfig.Settings]
	nodeManagerAwaitsReady Once[bool]

	kubeletTellers []func(context.Context, *KubeletSetup) error
	// paddedFiles are the secrets' files whose white space has been warned of.
	paddedFiles sync.Map
}

// New fetches nothing yet.
func New(options Options) *Run {
	if options.Log == nil {
		quiet := logrus.New()
		quiet.SetOutput(io.Discard)
		options.Log = quiet
	}
	if options.ReadFile == nil {
		options.ReadFile = options.Host.ReadReferenced
	}
	paths := options.Host.Paths
	if options.Config != nil && options.Config.Discovery != nil {
		paths.Kubeconfig = paths.JoinedKubeconfig
	}
	given := Given{Options: options, Paths: paths}
	given.foundAzureJSON = options.Host.Files != nil && given.IsForeign(paths.CloudConfig)
	return &Run{Given: given}
}

// Once is a fact that is fetched once. Concurrent callers share the result, or the error.
type Once[T any] struct {
	first sync.Once
	get   func() (T, error)
}

// Get calls the fetch of its first caller.
func (o *Once[T]) Get(fetch func() (T, error)) (T, error) {
	o.first.Do(func() { o.get = sync.OnceValues(fetch) })
	return o.get()
}
