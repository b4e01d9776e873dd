package load

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/metadata"
)

// windowsCustomData is read only when it is named: it may be a script, and on a VM that has none
// any user can make it.
const windowsCustomData = `C:\AzureData\CustomData.bin`

// ErrNoConfig matches the error for sources that hold no config at all.
var ErrNoConfig = errors.New("there is no config")

// Loader reads configs for one node.
type Loader struct {
	Host host.View
	Log  logrus.FieldLogger
	// FetchInstance asks IMDS, as the other layers say to, when user data is a source.
	FetchInstance func(context.Context, *config.NodeConfig) (*metadata.Instance, error)
	// Validate, if set, adds the steps' own findings.
	Validate func(Loaded) config.Findings
}

// Loaded is a config and what it was made from.
type Loaded struct {
	Config *config.NodeConfig
	// Findings are all that is wrong with Config.
	Findings config.Findings
	// Instance is set if IMDS has been asked already, or a file stands in for it.
	Instance *metadata.Instance
	// Request gives the same config when it is loaded again. Its JSON changes only with its sources.
	Request Request
	// Inputs are the files and folders to watch, as this process spells them.
	Inputs []string

	host host.View
	boot string
	// repeats is set unless someone has just asked for this run. exposed are its sources that others can write.
	repeats bool
	exposed []*host.Exposed
	// revision and inline are a valid Config, split.
	revision Revision
	inline   []gap
}

// Load merges the request's sources. The error is for sources that cannot be read; Request and
// Inputs are set even then.
func (l Loader) Load(ctx context.Context, request Request) (Loaded, error) {
	r, err := l.begin(request)
	if err == nil {
		err = r.readConfig(ctx)
	}
	return r.Loaded, err
}

// reading is one load. Its Request starts as the given one, and gains what is read.
type reading struct {
	Loader
	Loaded
	given Request
	// known has the given request's copies, and the new ones.
	known kept
}

func (l Loader) begin(given Request) (*reading, error) {
	request := Request{
		IMDSFile: absolute(given.IMDSFile), ByDaemon: given.ByDaemon, Kubeadm: given.Kubeadm,
		Repeat: true, Environment: given.Environment, Kept: kept{},
	}
	for _, name := range given.Configs {
		request.Configs = append(request.Configs, absolute(name))
	}
	if !given.Repeat {
		request.Environment = networkEnvironment()
	}
	r := &reading{Loader: l, given: given, known: kept{}}
	r.Request, r.host, r.boot = request, l.Host, cmp.Or(l.Host.BootID(), "unknown")
	r.repeats = given.Repeat && !given.Asked
	maps.Copy(r.known, given.Kept)

	names := slices.Clone(request.Configs)
	if len(names) == 0 || given.Kubeadm != nil {
		names = append(names, l.Host.Files.Locate(l.Host.Paths.ConfigDir), l.Host.Files.Locate(l.Host.Paths.ConfigFile))
	}
	isNoFile := func(name string) bool { return name == "" || name == UserData || isPipe(name) }
	r.Inputs = slices.DeleteFunc(append(names, request.IMDSFile), isNoFile)
	return r, r.readInstance()
}

func (r *reading) readConfig(ctx context.Context) error {
	sources, err := r.layers(ctx)
	if err == nil {
		sources, err = r.withKubeadmDefaults(sources)
	}
	if err != nil {
		return fault.Default(fault.Usage, err)
	}
	if len(sources) == 0 {
		return r.noConfig()
	}
	return r.mergeWithPatches(sources)
}

// merge decodes the layers, and keeps what their config refers to.
func (r *reading) merge(sources []decode.Source) {
	r.Config, r.Findings = r.decode(sources)
	r.keepFiles(r.Config)
	r.keepVariables(r.Config)
	if r.revision, r.inline = (Revision{}), nil; r.Findings.Err() == nil {
		r.revision, r.inline = split(r.Config)
	}
	r.known.markWithheld(r.Config)
	if r.Validate != nil {
		r.Findings = append(r.Findings, r.Validate(r.Loaded)...)
	}
}

// layers returns aks-engine's, then the configs, then the join flags.
func (r *reading) layers(ctx context.Context) ([]decode.Source, error) {
	first, err := r.cseLayers(ctx)
	names, read := r.given.Configs, r.readSource
	if r.given.Kubeadm != nil {
		names, read = r.sourcesOfJoin()
	} else if len(names) == 0 {
		names, read = r.defaultNames(), decode.ReadSources
	}
	if r.Request.FromUserData = r.userDataStandsIn(); r.Request.FromUserData {
		names = slices.Insert(names, 0, UserData)
	}
	groups := make([][]decode.Source, len(names))
	for i, name := range names {
		if name != UserData && err == nil {
			groups[i], err = r.readConfigWith(name, read)
		}
	}
	all := func() []decode.Source { return slices.Concat(first, slices.Concat(groups...)) }
	// User data is read last, because any other layer may say where IMDS is.
	if i := slices.Index(names, UserData); i >= 0 && err == nil {
		groups[i], err = r.readUserData(ctx, all())
	}
	if err != nil {
		return nil, err
	}
	last, err := r.joinLayers(all())
	if len(last) > 0 && !slices.Contains(names, r.Host.Files.Locate(r.Host.Paths.ConfigFile)) {
		// A join command is a whole config, so the files beside it may all be fragments.
		first = append(first, decode.Layer(joinKey, nil))
	}
	return append(all(), last...), err
}

func (r *reading) defaultNames() (names []string) {
	for _, path := range []string{r.Host.Paths.ConfigFile, r.Host.Paths.ConfigDir} {
		// One that is there but cannot be read is an error, not an absence.
		name := r.Host.Files.Locate(path)
		if _, err := r.Host.Files.Stat(path); !errors.Is(err, fs.ErrNotExist) || r.known[configKey+name].Exposed {
			names = append(names, name)
		}
	}
	return names
}

func (r *reading) noConfig() error {
	if len(r.given.Configs) > 0 {
		return fault.New(fault.Usage, "%w in %s", ErrNoConfig, r.given.Configs[0]).
			Fix("a directory's *.yaml, *.yml and *.json files are read")
	}
	locate, paths := r.Host.Files.Locate, r.Host.Paths
	remedy := "write one there, or name one with --config"
	if r.Host.OS == host.Windows && r.Host.Exists(windowsCustomData) {
		remedy = "if this VM's custom data is the config, pass --config " + locate(windowsCustomData)
	}
	return fault.New(fault.Usage, "%w at %s or in %s", ErrNoConfig, locate(paths.ConfigFile), locate(paths.ConfigDir)).
		Fix("%s", remedy)
}

func (r *reading) readInstance() error {
	name := r.given.IMDSFile
	if name == "" {
		return nil
	}
	content, err := r.readAndKeep(absolute(name), name, forAnything)
	if err != nil {
		return fault.New(fault.Usage, "--imds-file: %w", err)
	}
	if r.Instance, err = metadata.ParseInstance(content); err != nil {
		return fault.New(fault.Usage, "--imds-file %s: %w", name, err).
			Fix("give it IMDS's whole answer to /metadata/instance")
	}
	return nil
}
