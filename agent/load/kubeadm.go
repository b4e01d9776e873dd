package load

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/config/kubeadm"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

// The keys, and the names, of the layers that `agent join` takes from the machine as it was before the join.
const (
	assumedKey   = "kubeadm's defaults"
	extraArgsKey = "the image's kubelet unit"
)

// Kubeadm makes a request that of `agent join`: it has kubeadm's defaults, and its Configs lie over the default files.
type Kubeadm struct {
	// Dir is the working directory, where the relative paths of a JoinConfiguration start.
	Dir string `json:"dir"`
}

// After returns what to load for r on a node whose latest run was given latest. A run that names no config
// repeats a join, and any other run if repeat is set.
func (r Request) After(latest Request, repeat bool) Request {
	namesNothing := len(r.Configs) == 0 && r.CSE == nil && r.Kubeadm == nil && !r.Join.NamesCluster()
	if namesNothing && (repeat || latest.Kubeadm != nil) {
		latest.Join, latest.DryRun, latest.IMDSFile = r.Join, r.DryRun, cmp.Or(r.IMDSFile, latest.IMDSFile)
		latest.Asked = true
		return latest
	}
	if r.Kubeadm != nil && latest.Kubeadm != nil {
		r.Kept = kept{assumedKey: latest.Kept[assumedKey], extraArgsKey: latest.Kept[extraArgsKey]}
	}
	return r
}

// mark tells the sources how the request wants them read.
func (r Request) mark(sources []decode.Source) []decode.Source {
	for i := range sources {
		if sources[i].DryRun = r.DryRun; r.Kubeadm != nil {
			sources[i].JoinDir = r.Kubeadm.Dir
		}
	}
	return sources
}

// sourcesOfJoin are the default files, which hold what an image adds to any join, and then the named ones.
func (r *reading) sourcesOfJoin() ([]string, func(string) ([]decode.Source, error)) {
	defaults := slices.DeleteFunc(r.defaultNames(), func(name string) bool {
		return slices.Contains(r.Request.Configs, name)
	})
	return slices.Concat(defaults, r.given.Configs), func(name string) ([]decode.Source, error) {
		if slices.Contains(defaults, name) {
			return decode.ReadSources(name)
		}
		return r.readNamed(name)
	}
}

// readNamed is readSource, but a join keeps a copy of any file. kubeadm reads its own once, so scripts delete it.
func (r *reading) readNamed(name string) ([]decode.Source, error) {
	key := configKey + absolute(name)
	sources, err := r.readSource(name)
	copied := r.known[key]
	switch {
	case errors.Is(err, fs.ErrNotExist) && copied.Layers != nil:
		return r.recallLayers(key)
	case err == nil:
		copied.Layers = nil
		r.keepLayers(key, copied, r.given.mark(sources))
	}
	return sources, err
}

// withKubeadmDefaults puts under the sources what kubeadm assumes where they are silent, and over them the flags
// that the image's unit would add.
func (r *reading) withKubeadmDefaults(sources []decode.Source) ([]decode.Source, error) {
	if sources = r.given.mark(sources); r.given.Kubeadm == nil {
		return sources, nil
	}
	stated, _ := decode.Load(append([]decode.Source{decode.Layer(assumedKey, nil)}, sources...)...)
	if stated.Discovery == nil && !stated.Undecodable(config.Field{"discovery"}) {
		return nil, fault.New(fault.Usage, "nothing says which cluster to join").
			Fix("give the arguments that `kubeadm token create --print-join-command` prints, --discovery-file or --config")
	}
	flags := stated.Kubelet.Flags
	defaults := config.NodeConfig{Kubelet: config.Kubelet{Flags: r.fromImage(assumedKey, assumedFlags)}}
	if flags["--container-runtime"] == "docker" || stated.Kubelet.Config["containerRuntimeEndpoint"] != nil {
		delete(defaults.Kubelet.Flags, flagEndpoint)
	}
	if !stated.CloudProvider.IsStated() {
		defaults.CloudProvider.Write = config.WriteNever
	}
	last := r.fromImage(extraArgsKey, extraArgs)
	for name, value := range last {
		last[name] = kubeadm.RepeatedFlag(name, flags[name], value)
	}
	sources = append([]decode.Source{decode.Layer(assumedKey, &defaults)}, sources...)
	sources = append(sources, flagsLayer(extraArgsKey, last))

	override := cmp.Or(last["--hostname-override"], flags["--hostname-override"])
	if name := stated.Node.Name; override != "" && name != "" && !strings.EqualFold(override, name) {
		unused := stated.Warnf(config.Field{"node", "name"}, "is not used: kubelet's --hostname-override replaces it")
		sources = append(sources,
			decode.Source{Name: assumedKey, Built: parse("node: {name: null}"), Notes: config.Findings{unused}})
	}
	return sources, nil
}

func flagsLayer(name string, flags map[string]string) decode.Source {
	return decode.Layer(name, &config.NodeConfig{Kubelet: config.Kubelet{Flags: flags}})
}

// fromImage looks only until the agent has set kubelet up, and never in a repeated run: the agent's unit then hides
// the image's, and at boot the runtime may not have made its socket yet.
func (r *reading) fromImage(key string, look func(host.View) map[string]string) map[string]string {
	if !r.known[key].Once || !r.given.Repeat && !r.Host.DefinesService("kubelet") {
		r.keepLayers(key, saved{Once: true}, []decode.Source{flagsLayer(key, look(r.Host))})
	}
	layers, _ := r.recallLayers(key)
	cfg, _ := decode.Load(layers...)
	return cfg.Kubelet.Flags
}
