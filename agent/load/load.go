package load

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/config/userdata"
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
	// document is Config with its inline secrets, and with every reference as it was written.
	document *document
}

// Load merges the request's sources. The error is for sources that cannot be read; Request and
// Inputs are set even then.
func (l Loader) Load(ctx context.Context, request Request) (Loaded, error) {
	r := l.begin(request)
	err := r.readInstance()
	if err == nil {
		err = r.readConfig(ctx)
	}
	return r.finish(), err
}

// reading is one load. Its Request starts as the given one, and gains what is read.
type reading struct {
	Loader
	Loaded
	given Request
}

func (l Loader) begin(request Request) *reading {
	r := &reading{Loader: l, given: request, Loaded: Loaded{Request: request, host: l.Host, boot: l.Host.BootID()}}
	r.Request.Configs, r.Request.IMDSFile = nil, absolute(request.IMDSFile)
	for _, name := range request.Configs {
		r.Request.Configs = append(r.Request.Configs, absolute(name))
	}
	r.Request.Kept = request.Kept.clone()
	if !request.Kept.Repeat {
		r.Request.Environment, r.Request.Kept.Repeat = networkEnvironment(), true
		if request.Join.File != "" {
			r.Request.Kept.Dir = absolute(".")
		}
	}
	return r
}

func (r *reading) finish() Loaded {
	sources := append(slices.Clone(r.Request.Configs), r.Request.IMDSFile)
	if len(r.Request.Configs) == 0 {
		sources = append(sources, r.Host.Files.Locate(r.Host.Paths.ConfigFile), r.Host.Files.Locate(r.Host.Paths.ConfigDir))
	}
	for _, name := range sources {
		if name != "" && name != UserData && !r.Request.Kept.Configs[name].Once && !r.Request.Kept.Files[name].Once {
			r.Inputs = append(r.Inputs, name)
		}
	}
	slices.Sort(r.Inputs)
	r.Inputs = slices.Compact(r.Inputs)
	r.Request = r.Request.withhold()
	return r.Loaded
}

func (r *reading) readConfig(ctx context.Context) error {
	first, err := r.cseLayers(ctx)
	if err != nil {
		return fault.Default(fault.Usage, err)
	}
	sources, err := r.layersOver(ctx, first)
	if err != nil {
		return fault.Default(fault.Usage, err)
	}
	if len(sources) == 0 {
		return r.noConfig()
	}
	if err := r.merge(sources); err != nil {
		return err
	}
	if err := r.keepCSE(first); err != nil || r.Findings.Err() != nil {
		return err
	}
	// Only a valid config can say what is no longer needed.
	r.Request.Kept.dropUnused(r.Request, r.Config)
	r.Request.Kept.noteRevision(r.document.name())
	return nil
}

// merge decodes the layers, and keeps what their config refers to.
func (r *reading) merge(sources []decode.Source) (err error) {
	r.Config, r.Findings = decode.Load(r.Request.Kept.bind(sources)...)
	r.keepReferenced(r.Config)
	if r.Findings.Err() == nil {
		if r.document, err = newDocument(r.Config); err != nil {
			return err
		}
	}
	r.Request.Kept.markWithheld(r.Config)
	if r.Validate != nil {
		r.Findings = append(r.Findings, r.Validate(r.Loaded)...)
	}
	return nil
}

// layersOver returns first, then the configs, then the join flags.
func (r *reading) layersOver(ctx context.Context, first []decode.Source) (_ []decode.Source, err error) {
	names, read := r.given.Configs, r.readSource
	if len(names) == 0 {
		names, read = r.defaultNames(), decode.ReadSources
	}
	// A pipe is read even if a source before it fails, because there is no second chance.
	groups, failures := make([][]decode.Source, len(names)), make([]error, len(names))
	for i, name := range names {
		if name != UserData {
			groups[i], failures[i] = read(name)
		}
	}
	if i := slices.IndexFunc(failures, func(err error) bool { return err != nil }); i >= 0 {
		return nil, failures[i]
	}
	all := func() []decode.Source { return slices.Concat(first, slices.Concat(groups...)) }

	// User data is read last, because any other layer may say where IMDS is.
	if i := slices.Index(names, UserData); i >= 0 {
		if groups[i], err = r.readUserData(ctx, all()); err != nil {
			return nil, err
		}
	}
	if !r.given.Join.given() {
		return all(), nil
	}
	below, _ := decode.Load(all()...)
	last, err := r.given.Join.layers(below, r.Request.Kept.Dir)
	if len(last) > 0 && !slices.Contains(names, r.Host.Files.Locate(r.Host.Paths.ConfigFile)) {
		// A join command is a whole config, so the files beside it may all be fragments.
		first = append(slices.Clone(first), decode.Layer(commandLine, nil))
	}
	return append(all(), last...), err
}

func (r *reading) defaultNames() (names []string) {
	for _, path := range []string{r.Host.Paths.ConfigFile, r.Host.Paths.ConfigDir} {
		// One that is there but cannot be read is an error, not an absence.
		if _, err := r.Host.Files.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			names = append(names, r.Host.Files.Locate(path))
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

// readUserData keeps IMDS's answer, so that the run asks only once.
func (r *reading) readUserData(ctx context.Context, others []decode.Source) (_ []decode.Source, err error) {
	if r.Instance == nil {
		cfg, _ := decode.Load(others...)
		if cfg.IMDS.Disabled {
			where := cfg.Where(config.Field{"imds", "disabled"})
			return nil, fault.New(fault.Usage, "--config imds: needs IMDS, but imds.disabled is set in %s", where)
		}
		if r.Instance, err = r.FetchInstance(ctx, cfg); err != nil {
			return nil, err
		}
	}
	if len(r.Instance.UserData) == 0 {
		return nil, fault.New(fault.Usage, "this VM has no user data").
			Fix("set the VM's or scale set's userData; IMDS does not serve customData")
	}
	return userdata.Sources(r.Instance.UserData)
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
