package config

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	kubeadmGroup = "kubeadm.k8s.io/"
	joinKind     = "JoinConfiguration"
)

// joinVersions are the versions of JoinConfiguration, oldest first.
var joinVersions = []string{"v1alpha3", "v1beta1", "v1beta2", "v1beta3", "v1beta4"}

// kubeadmKinds may share a file with a JoinConfiguration. kubeadm join does not read them either.
var kubeadmKinds = []string{
	"InitConfiguration", "ClusterConfiguration", "ResetConfiguration", "UpgradeConfiguration",
	"KubeletConfiguration", "KubeProxyConfiguration",
}

// joiner rewrites a JoinConfiguration as a NodeConfig document that keeps the user's lines and names.
type joiner struct {
	*decoder
	version int
	out     *yaml.Node
	// given holds the fields that have a value, by their dotted names.
	given map[string]joinEntry
	// unsound is set once a field has been dropped for its name or its shape.
	unsound bool
}

// joinEntry is a field of the JoinConfiguration.
type joinEntry struct {
	entry
	at place
}

// fromJoinConfiguration returns nil for a version that it does not know.
func (d *decoder) fromJoinConfiguration(doc *yaml.Node, root *origins) *yaml.Node {
	d.aliases = map[*yaml.Node]string{}
	version, _ := strings.CutPrefix(textOf(doc, "apiVersion"), kubeadmGroup)
	j := &joiner{decoder: d, version: slices.Index(joinVersions, version), out: mappingNode(), given: map[string]joinEntry{}}
	if j.version < 0 {
		d.fail(d.aside(place{}, "apiVersion", doc), "must be %s and one of %s", kubeadmGroup, strings.Join(joinVersions, ", "))
		return nil
	}
	j.read(doc, place{origin: &origins{}})
	// As for kubeadm, discovery is required.
	j.section(Field{"discovery"}, doc)
	if version == "v1alpha3" {
		j.flatDiscovery(doc, root)
	}
	j.runtimeSocket()
	if j.unsound {
		// What is missing now may only be misspelt.
		root.broken = true
	}
	return j.out
}

// read converts each field of a mapping by its rule.
func (j *joiner) read(mapping *yaml.Node, at place) {
	if !j.expect(mapping, yaml.MappingNode, at) {
		j.unsound = true
		return
	}
	prefix := ""
	if len(at.field) > 0 {
		prefix = at.field.String() + "."
	}
	for _, e := range j.entries(mapping, at, asTyped) {
		rule, exists := findJoinRule(prefix + e.name)
		switch {
		case !exists:
			j.unsound = true
			j.unknown(e, mapping, at, j.namesUnder(prefix))
		case !rule.isIn(j.version):
			j.unsound = true
			j.fail(j.aside(at, e.name, e.key), "is not a field of %s%s%s", kubeadmGroup, joinVersions[j.version], rule.elsewhere)
		case isNull(e.value):
		case e.value.Kind == yaml.ScalarNode && e.value.Value == "" && !strings.HasPrefix(prefix, "discovery."):
			// kubeadm prints some fields that are not set as "".
		default:
			field := joinEntry{e, j.aside(at, e.name, e.key)}
			j.given[rule.name] = field
			if rule.convert != nil {
				rule.convert(j, field)
			}
		}
	}
}

func (j *joiner) namesUnder(prefix string) []string {
	var names []string
	for _, rule := range joinRules() {
		if name, ok := strings.CutPrefix(rule.name, prefix); ok && !strings.Contains(name, ".") && rule.isIn(j.version) {
			names = append(names, name)
		}
	}
	return names
}

// section returns the mapping at field of the output, making it if need be.
func (j *joiner) section(field Field, from *yaml.Node) *yaml.Node {
	mapping := j.out
	for _, name := range field {
		next := lookup(mapping, name)
		if next == nil {
			next = mappingNode()
			mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: strTag, Value: name, Line: from.Line}, next)
		}
		mapping = next
	}
	return mapping
}

// put sets a field of the output, with the line and name of from.
func (j *joiner) put(to Field, value *yaml.Node, from joinEntry) {
	key := &yaml.Node{Kind: yaml.ScalarNode, Tag: strTag, Value: to[len(to)-1], Line: from.key.Line}
	j.aliases[key] = from.at.field.String()
	if value.Kind == yaml.SequenceNode {
		for i, item := range value.Content {
			j.aliases[item] = from.at.field.Index(i).String()
		}
	}
	mapping := j.section(to[:len(to)-1], from.key)
	mapping.Content = append(mapping.Content, key, value)
}

// Cluster API leaves this for cloud-init to render.
var hostnameTemplate = regexp.MustCompile(`^\{\{\s*(ds\.meta_data|v1)(\.local_hostname|\[["']local[_-]hostname["']\])\s*\}\}$`)

func (j *joiner) nodeName(e joinEntry) {
	if hostnameTemplate.MatchString(e.value.Value) {
		j.report(SeverityWarning, e.at, "is a template that cloud-init has not rendered; the VM's own name is used")
		return
	}
	j.put(Field{"node", "name"}, e.value, e)
}

func (j *joiner) skipVerification(e joinEntry) {
	quoted := e.value.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 || e.value.Value == "true"
	if e.value.ShortTag() == strTag && quoted {
		j.fail(e.at, "must be true or false with no quotes, as kubeadm requires")
	}
	j.put(Field{"discovery", "bootstrapToken", "unsafeSkipCAVerification"}, e.value, e)
}

// records reads a list of mappings with the given keys, and calls use for each one that is sound.
func (j *joiner) records(list joinEntry, keys []string, use func(values map[string]string, item joinEntry)) {
	if !j.expect(list.value, yaml.SequenceNode, list.at) {
		return
	}
	for i, item := range list.value.Content {
		at, before := j.aside(list.at, strconv.Itoa(i), item), len(j.findings)
		if !j.expect(target(item), yaml.MappingNode, at) {
			continue
		}
		values := map[string]string{}
		for _, e := range j.entries(target(item), at, asTyped) {
			if !slices.Contains(keys, e.name) {
				j.unknown(e, target(item), at, keys)
			} else if !isNull(e.value) && j.expect(e.value, yaml.ScalarNode, j.aside(at, e.name, e.key)) {
				values[e.name] = e.value.Value
			}
		}
		if len(j.findings) > before {
			continue
		}
		if values[keys[0]] == "" {
			j.fail(at, "needs a %s", keys[0])
			continue
		}
		use(values, joinEntry{entry{key: item}, at})
	}
}

func (j *joiner) taints(e joinEntry) {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	j.put(Field{"node", "taints"}, list, e)
	j.records(e, []string{"key", "value", "effect", "timeAdded"}, func(taint map[string]string, item joinEntry) {
		if taint["timeAdded"] != "" {
			j.report(SeverityWarning, item.at, "timeAdded is not used: kubelet registers a taint without it")
		}
		text := taint["key"]
		if taint["value"] != "" {
			text += "=" + taint["value"]
		}
		n := textNode(text + ":" + taint["effect"])
		n.Line, j.aliases[n] = item.key.Line, item.at.field.String()
		list.Content = append(list.Content, n)
	})
}

// extraArgs takes the map of v1beta3 and earlier, or the list of v1beta4.
func (j *joiner) extraArgs(e joinEntry) {
	if e.value.Kind == yaml.SequenceNode {
		j.records(e, []string{"name", "value"}, func(arg map[string]string, item joinEntry) {
			j.put(Field{"kubelet", "flags", arg["name"]}, textNode(arg["value"]), item)
		})
	} else if j.expect(e.value, yaml.MappingNode, e.at) {
		for _, arg := range j.entries(e.value, e.at, asTyped) {
			j.put(Field{"kubelet", "flags", arg.name}, arg.value, joinEntry{arg, j.aside(e.at, safeName(arg.name), arg.key)})
		}
	}
}

// runtimeSocket gives kubelet the flags that kubeadm would, unless kubeletExtraArgs has them.
func (j *joiner) runtimeSocket() {
	e, ok := j.given["nodeRegistration.criSocket"]
	if !ok || !j.expect(e.value, yaml.ScalarNode, e.at) {
		return
	}
	set := func(flag, value string) {
		flags := j.section(Field{"kubelet", "flags"}, e.key)
		for i := 0; i < len(flags.Content); i += 2 {
			if flagIdentity(flags.Content[i].Value) == flag {
				return
			}
		}
		j.put(Field{"kubelet", "flags", flag}, textNode(value), e)
	}
	switch socket := e.value.Value; {
	case strings.HasSuffix(socket, "/var/run/dockershim.sock"):
		set("--container-runtime", "docker")
		set("--network-plugin", "cni")
	case strings.HasPrefix(socket, "/"):
		set("--container-runtime-endpoint", "unix://"+socket)
	case strings.HasPrefix(socket, "unix://") || strings.HasPrefix(socket, "npipe:"):
		set("--container-runtime-endpoint", socket)
	default:
		j.fail(e.at, "must be a socket, such as unix:///run/containerd/containerd.sock")
	}
}

// flatDiscovery nests the discovery fields of v1alpha3, as kubeadm's own conversion does.
func (j *joiner) flatDiscovery(doc *yaml.Node, root *origins) {
	first := func(to Field, names ...string) {
		for _, name := range names {
			if e, ok := j.given[name]; ok {
				j.put(to, e.value, e)
				return
			}
		}
	}
	first(Field{"discovery", "tlsBootstrapToken"}, "tlsBootstrapToken", "token")
	if _, ok := j.given["discoveryFile"]; ok {
		first(Field{"discovery", "file", "kubeConfigPath"}, "discoveryFile")
		for _, name := range j.namesUnder("") {
			if e, ok := j.given[name]; ok && strings.HasPrefix(name, "discoveryToken") && !isEmpty(e.value) {
				j.report(SeverityWarning, e.at, "is not used, because discoveryFile is set")
			}
		}
		return
	}
	token := Field{"discovery", "bootstrapToken"}
	j.section(token, doc)
	first(token.Child("token"), "discoveryToken", "token")
	first(token.Child("caCertHashes"), "discoveryTokenCACertHashes")
	if e, ok := j.given["discoveryTokenUnsafeSkipCAVerification"]; ok {
		j.skipVerification(e)
	}
	if e, ok := j.given["discoveryTokenAPIServers"]; ok && j.expect(e.value, yaml.SequenceNode, e.at) && len(e.value.Content) > 0 {
		j.put(token.Child("apiServerEndpoint"), target(e.value.Content[0]), e)
		if len(e.value.Content) > 1 {
			j.report(SeverityWarning, e.at, "only the first endpoint is used")
		}
	}
	// A field that turns out to be missing is reported by the name that this version has for it.
	missing := root.child("discovery").child("bootstrapToken")
	for name, flat := range map[string]string{"token": "discoveryToken", "apiServerEndpoint": "discoveryTokenAPIServers", "caCertHashes": "discoveryTokenCACertHashes"} {
		if missing.children[name] == nil {
			*missing.child(name) = origins{file: j.source.Name, alias: flat}
		}
	}
}

// isEmpty reports whether n is false, or a map or list with nothing in it.
func isEmpty(n *yaml.Node) bool {
	if n.Kind != yaml.ScalarNode {
		return len(n.Content) == 0
	}
	on, err := parseBool(n.Value)
	return err == nil && !on
}
