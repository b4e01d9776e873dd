package steps

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent"
	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/step"
)

// Loader turns a config's sources into what the steps plan from.
type Loader struct {
	Log logrus.FieldLogger
	// Offline is that of Options.
	Offline bool
}

// Config also returns all that is wrong with the config. The error is for sources that cannot be read.
func (l Loader) Config(ctx context.Context, node host.View, request load.Request) (Options, config.Findings, error) {
	loaded, err := l.sources(node).Load(ctx, request)
	return l.options(node, loaded), loaded.Findings, err
}

// Graph loads the request for the engine. The graph's inputs are set even if that fails.
func (l Loader) Graph(ctx context.Context, node host.View, source store.Source) (agent.Graph, error) {
	loaded, err := l.sources(node).Load(ctx, source.Request)
	graph, err := l.graph(loaded, source.Selection, err)
	files, isHost := node.Files.(host.Files)
	if err != nil || !isHost || !slices.ContainsFunc(source.Request.Configs, isResumeCopy) {
		return graph, err
	}
	// The daemon goes on following the held run's sources, not their copy.
	held, err := store.Read(host.Host{Layout: node.Layout, Files: files})
	keep := graph.Keep
	graph.Keep = func(node host.View) (store.Source, load.Secrets) {
		_, secrets := keep(node)
		return held.Source, secrets
	}
	return graph, err
}

// isResumeCopy knows the config of a run that an agent of state format 1 held for a reboot. Its unit removes it.
func isResumeCopy(path string) bool {
	return strings.HasSuffix(path, "/run/azure-node-agent-resume/config.yaml")
}

// Revision loads an earlier config, with the secrets that the latest run's sources have now.
func (l Loader) Revision(
	ctx context.Context, node host.View, latest store.Source, revision store.Revision,
) (agent.Graph, error) {
	loaded, err := l.sources(node).LoadRevision(ctx, latest.Request, revision.Revision, revision.Secrets)
	graph, err := l.graph(loaded, revision.Selection, err)
	// It keeps its name, should a later agent spell the same config another way.
	graph.Revision.Revision = revision.Revision
	return graph, err
}

func (l Loader) sources(node host.View) load.Loader {
	return load.Loader{
		Host: node, Log: l.Log,
		FetchInstance: func(ctx context.Context, cfg *config.NodeConfig) (*metadata.Instance, error) {
			return facts.FetchInstance(ctx, cfg, l.Log)
		},
		Validate: func(loaded load.Loaded) config.Findings { return Validate(l.options(node, loaded)) },
	}
}

func (l Loader) options(node host.View, loaded load.Loaded) Options {
	readFile := func(path string) ([]byte, error) { return loaded.ReadFile(node, path) }
	return Options{
		Config: loaded.Config, Request: loaded.Request, Host: node, Instance: loaded.Instance, ReadFile: readFile,
		Log: l.Log, Offline: l.Offline,
	}
}

func (l Loader) graph(loaded load.Loaded, selection store.Selection, err error) (agent.Graph, error) {
	graph := agent.Graph{Inputs: loaded.Inputs}
	if err != nil {
		return graph, err
	}
	for _, warning := range loaded.Findings.Warnings() {
		graph.Warnings = append(graph.Warnings, warning.String())
	}
	exposed, err := loaded.Exposure()
	graph.Warnings = append(graph.Warnings, exposed...)
	if err := cmp.Or(err, loaded.Findings.Err()); err != nil {
		return graph, err
	}
	revision, _ := loaded.Revision()
	if selection.IsPartial() {
		// The node is then a mix, which must pass neither for this config nor for the one before.
		revision.Name += "-partial"
	}
	graph.Revision = store.Revision{Revision: revision, Selection: selection, Settings: store.SettingsOf(loaded.Config)}
	graph.Steps = func(node host.View) []resource.Step {
		options := l.options(node, loaded)
		options.WithoutKubelet = selection.LeavesOut(step.Kubelet)
		return Graph(options)
	}
	graph.Found = func(node host.View) *store.Revision { return kubeadmRevision(l.options(node, loaded)) }
	// A corrected token makes a newer config, to which a run that is stuck on the wrong one gives way.
	tokens := loaded.Tokens()
	graph.Keep = func(node host.View) (store.Source, load.Secrets) {
		kept := loaded
		kept.Request = worthKeeping(facts.New(l.options(node, loaded)), loaded.Request)
		_, secrets := kept.Revision()
		source := store.Source{Request: kept.Request, Selection: selection, Revision: revision.Name}
		all := maps.Clone(tokens)
		maps.Copy(all, secrets)
		return source.WithSecrets(all), secrets
	}
	return graph, nil
}

// worthKeeping leaves out the token of a node that has joined, and cloud credentials that the node is not to have.
func worthKeeping(run *facts.Run, request load.Request) load.Request {
	if run.Host.Exists(run.KubeletPEMPath()) && !run.Host.Exists(run.Paths.BootstrapKubeconfig) {
		request = request.WithoutToken()
	}
	// The context is over, so a type that only Key Vault could tell counts as none.
	over, cancel := context.WithCancel(context.Background())
	cancel()
	configType, _ := run.CloudConfigType(over)
	wanted, _ := run.WantsAzureJSON()
	mode := run.Config.CloudProvider.Write
	if !wanted || mode == config.WriteWithoutCredentials || configType == cloudconfig.TypeSecret {
		request = request.WithoutCloudCredentials()
	}
	return request
}
