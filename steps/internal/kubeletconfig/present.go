package kubeletconfig

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"azure-node-agent/agent/config"
)

// Present is a kubelet that someone else has set up.
type Present struct{ options }

// ParsePresent takes its flags and its config file.
func ParsePresent(flags map[string]string, file []byte) (Present, error) {
	var fields map[string]any
	text, err := yaml.YAMLToJSON(file)
	if err == nil {
		err = kjson.Unmarshal(text, &fields)
	}
	return Present{options{newFlagSet(flags), fields}}, err
}

// agentsOwn are the settings that only say where the agent keeps things, or that it has other rules for.
var agentsOwn = []string{"apiVersion", "kind", flagConfig, flagKubeconfig, flagBootstrap, flagHostname}

// harmless are those that kubeadm gives every node, and that the agent's own stand in for.
var harmless = []string{"authentication.x509.clientCAFile", "pod-infra-container-image"}

// Unasked names the settings that rendering would drop or change, though the config says nothing of them.
// The agent's own defaults may fill in what is not set.
func (p Present) Unasked(in Input) (names []string, _ error) {
	was, planned, err := p.beside(in)
	user := optionsOf(in.Config)
	user.flags[flagLabels] += "," + joinPairs(in.Config.Node.Labels)
	user.flags[flagTaints] += "," + strings.Join(in.Config.Node.Taints, ",")
	user.flags.setDefault(flagNodeIP, strings.Join(in.Config.Node.IPs, ","))
	asked, cluster := user.settings(), options{fields: in.ClusterConfig}.settings()
	for _, key := range differing(was, planned) {
		if _, isAsked := asked[key]; isAsked || slices.Contains(harmless, key) {
			continue
		}
		if was[key].value != "" {
			names = append(names, was[key].String())
		} else if cluster[key].value != "" {
			names = append(names, cluster[key].String()+" from the cluster")
		}
	}
	return names, err
}

// removals is the patch that takes away what the present kubelet does not have.
const removals = "kubeletconfiguration+merge.yaml"

// Keep adds to the input's config whatever makes it render as the present kubelet. It names what it cannot keep.
func (p Present) Keep(in Input) (lost []string, _ error) {
	cfg, fields, absent := in.Config, document{}, document{}
	cluster := options{fields: in.ClusterConfig}.settings()
	// One setting may bring defaults for others.
	for range 3 {
		was, planned, err := p.beside(in)
		if err != nil {
			return nil, err
		}
		lost = nil
		for _, key := range differing(was, planned) {
			lost = append(lost, cmp.Or(was[key].name, planned[key].name))
			switch old := was[key]; {
			case old.value != "":
				p.copyTo(cfg, fields, old)
			case key == fieldShutdown || key == fieldShutdownCritical:
				fields[key] = "0s"
			case strings.HasPrefix(key, flagOf(fieldEvictionHard)+" ") && cluster[key].value == "":
				fields[fieldMergeEviction] = false
			case planned[key].path != nil:
				absent.put(planned[key].path, nil)
			}
		}
		if len(fields) > 0 {
			cfg.Kubelet.Config = fields
		}
		if patch, _ := yaml.Marshal(absent); len(absent) > 0 {
			cfg.Kubelet.Patches = map[string]string{removals: string(patch)}
		}
	}
	return lost, nil
}

func (p Present) copyTo(cfg *config.NodeConfig, fields document, s setting) {
	switch {
	case s.flag == flagLabels:
		cfg.Node.Labels = splitPairs(p.flags[flagLabels])
	case s.flag == flagTaints:
		cfg.Node.Taints = p.taints()
	case s.path == nil:
		cfg.Kubelet.Flags["--"+s.flag] = p.flags[s.flag]
	default:
		fields.put(s.path, s.raw)
	}
}

func (d document) put(path []string, value any) {
	if len(path) == 1 {
		d[path[0]] = value
		return
	}
	if d.section(path[0]) == nil {
		d[path[0]] = map[string]any{}
	}
	d.section(path[0]).put(path[1:], value)
}

func (p Present) beside(in Input) (was, planned map[string]setting, _ error) {
	rendered, err := Render(in)
	if err != nil {
		return nil, nil, err
	}
	flags := map[string]string{}
	for _, arg := range rendered.Args {
		name, value, _ := strings.Cut(arg, "=")
		flags[name] = value
	}
	next, err := ParsePresent(flags, rendered.ConfigFile)
	return p.settings(), next.settings(), err
}

func differing(a, b map[string]setting) []string {
	both := maps.Clone(a)
	maps.Copy(both, b)
	return slices.DeleteFunc(sortedKeys(both), func(key string) bool {
		return a[key].value == b[key].value || slices.Contains(agentsOwn, key)
	})
}
