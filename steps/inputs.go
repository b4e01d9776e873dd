package steps

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/metadata"
)

// Options is everything that the steps plan from.
type Options struct {
	Config *config.NodeConfig
	Host   host.View
	// Instance, if set, is used in place of IMDS.
	Instance *metadata.Instance
	// RunFlags repeat this run's choices other than its config, for a run that resumes it.
	RunFlags []string
	// Log takes progress, such as retries. Warnings belong in a step's plan.
	Log logrus.FieldLogger
}

// inputs is Options plus the facts that several steps share. A step asks for a fact by calling a
// method, never by relying on another step having run, so any selection of steps works.
type inputs struct {
	Options
	paths host.Paths
	facts sync.Map
}

func newInputs(options Options) *inputs {
	if options.Log == nil {
		quiet := logrus.New()
		quiet.SetOutput(io.Discard)
		options.Log = quiet
	}
	paths := options.Host.Paths
	if options.Config != nil && options.Config.Discovery != nil {
		paths.Kubeconfig = paths.JoinedKubeconfig
	}
	return &inputs{Options: options, paths: paths}
}

// fact computes a named value once per run. Concurrent callers share the result, or the error.
func fact[T any](ctx context.Context, in *inputs, name string, compute func(context.Context) (T, error)) (T, error) {
	stored, _ := in.facts.LoadOrStore(name, sync.OnceValues(func() (T, error) { return compute(ctx) }))
	return stored.(func() (T, error))()
}

func (in *inputs) isControlPlane() bool { return in.Config.Role == config.RoleControlPlane }

func (in *inputs) readIfPresent(path string) ([]byte, error) {
	content, err := in.Host.Files.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

func (in *inputs) certPath(name string) string { return in.Host.Join(in.paths.CertDir, name) }
