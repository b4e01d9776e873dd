// Package kubeadm rewrites kubeadm's JoinConfiguration as a NodeConfig document.
package kubeadm

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/internal/document"
	"azure-node-agent/agent/config/internal/scalar"
)

const (
	group = "kubeadm.k8s.io/"

	kubeletKind       = "KubeletConfiguration"
	kubeletAPIVersion = "kubelet.config.k8s.io/v1beta1"
)

// versions are the versions of JoinConfiguration, oldest first.
var versions = []string{"v1alpha3", "v1beta1", "v1beta2", "v1beta3", "v1beta4"}

// otherKinds may share a file with a JoinConfiguration. kubeadm join does not read them either.
var otherKinds = []string{
	"InitConfiguration", "ClusterConfiguration", ResetKind, UpgradeKind, "KubeProxyConfiguration",
}

// converter rewrites a JoinConfiguration as a NodeConfig document that keeps the user's lines and names.
type converter struct {
	*document.Reader
	version string
	out     *yaml.Node
	// given holds the fields that have a value, by their dotted names.
	given map[string]field
	// flags are those of kubeletExtraArgs, by "--name".
	flags map[string]*yaml.Node
	// unsound is set once a field has been dropped for its name or its shape.
	unsound bool
}

// field is a field of the JoinConfiguration.
type field struct {
	document.Entry
	at document.Place
}

// Convert takes any document of kubeadm's, and returns nil for one that gives no config.
func Convert(r *document.Reader, doc *yaml.Node, root document.Place) (converted *yaml.Node, isKubeadms bool) {
	kind := document.TextOf(doc, "kind")
	version, inGroup := strings.CutPrefix(document.TextOf(doc, "apiVersion"), group)
	switch {
	case kind == kubeletKind:
		converted = convertKubelet(r, doc, root)
	case slices.Contains(otherKinds, kind):
		r.Warn(r.Field(root.Aside(), "kind", document.Lookup(doc, "kind")),
			"%s is not used, as kubeadm join would not use it", kind)
	case kind != JoinKind && !inGroup:
		return nil, false
	case kind != JoinKind:
		r.Refuse(root, doc.Line, "is a kubeadm document that needs kind: "+JoinKind)
	case !slices.Contains(versions, version):
		r.Fail(r.Field(root.Aside(), "apiVersion", doc), "must be %s and one of %s", group, strings.Join(versions, ", "))
		root.Origin.Broken = true
	default:
		converted = convertJoin(r, doc, version, root.Origin)
	}
	return converted, true
}

// convertKubelet makes the document a layer of kubelet.config.
func convertKubelet(r *document.Reader, doc *yaml.Node, root document.Place) *yaml.Node {
	c := &converter{Reader: r, out: &yaml.Node{Kind: yaml.MappingNode}}
	fields := c.section(config.Field{"kubelet", "config"}, doc)
	for e := range r.Entries(doc, root.Aside(), document.AsTyped) {
		// Another apiVersion stays, to be refused with kubelet's other settings.
		if e.Name != "kind" && (e.Name != "apiVersion" || e.Value.Value != kubeletAPIVersion) {
			fields.Content = append(fields.Content, e.Key, e.Value)
		}
	}
	return c.out
}

func convertJoin(r *document.Reader, doc *yaml.Node, version string, root *config.Origin) *yaml.Node {
	r.Aliases = map[*yaml.Node]string{}
	c := &converter{Reader: r, version: version, given: map[string]field{}, flags: map[string]*yaml.Node{}}
	c.out = &yaml.Node{Kind: yaml.MappingNode}
	c.read(doc, document.Place{}.Aside())
	// As for kubeadm, discovery is required.
	c.section(config.Field{"discovery"}, doc)
	if version == alpha {
		c.flatDiscovery(doc, root)
	}
	c.runtimeSocket()
	c.nodeName()
	c.taints()
	// What is missing now may only be misspelt.
	root.Broken = root.Broken || c.unsound
	return c.out
}

// read converts each field of a mapping by its rule.
func (c *converter) read(mapping *yaml.Node, at document.Place) {
	if !c.Expect(mapping, yaml.MappingNode, at) {
		c.unsound = true
		return
	}
	prefix := ""
	if len(at.Field) > 0 {
		prefix = at.Field.String() + "."
	}
	for e := range c.Entries(mapping, at, document.AsTyped) {
		i := slices.IndexFunc(rules, func(r rule) bool { return r.name == prefix+e.Name })
		if i < 0 {
			c.stray(func() { c.Unknown(e, at.Aside(), c.namesUnder(prefix)) })
			continue
		}
		rule := rules[i]
		switch c.AfterSecret = false; {
		case !rule.isIn(c.version):
			c.stray(func() {
				c.Fail(c.Field(at.Aside(), e.Name, e.Key), "is not a field of %s%s%s", group, c.version, rule.elsewhere)
			})
		case document.IsNull(e.Value):
		case e.Value.Kind == yaml.ScalarNode && e.Value.Value == "" && !strings.HasPrefix(prefix, "discovery."):
			// kubeadm prints some fields that are not set as "".
		default:
			c.given[rule.name] = field{e, c.Field(at.Aside(), e.Name, e.Key)}
			c.apply(rule, c.given[rule.name])
		}
		c.AfterSecret = c.AfterSecret || rule.secret
	}
}

// stray reports a field that the document's version lacks. kubeadm join only warns of one.
func (c *converter) stray(report func()) {
	before := len(c.Findings)
	report()
	if c.Source.JoinDir == "" {
		c.unsound = true
		return
	}
	for i := before; i < len(c.Findings); i++ {
		c.Findings[i].Severity = config.SeverityWarning
	}
}

func (c *converter) namesUnder(prefix string) []string {
	var names []string
	for _, rule := range rules {
		if name, ok := strings.CutPrefix(rule.name, prefix); ok && !strings.Contains(name, ".") && rule.isIn(c.version) {
			names = append(names, name)
		}
	}
	return names
}

// section returns the mapping at path of the output, making it if need be.
func (c *converter) section(path config.Field, from *yaml.Node) *yaml.Node {
	mapping := c.out
	for _, name := range path {
		next := document.Lookup(mapping, name)
		if next == nil {
			next = &yaml.Node{Kind: yaml.MappingNode}
			mapping.Content = append(mapping.Content, text(name, from.Line), next)
		}
		mapping = next
	}
	return mapping
}

// put sets a field of the output, with the line and name of from.
func (c *converter) put(to config.Field, value *yaml.Node, from field) {
	key := text(to[len(to)-1], from.Key.Line)
	c.Aliases[key] = from.at.Field.String()
	if value.Kind == yaml.SequenceNode {
		for i, item := range value.Content {
			c.Aliases[item] = from.at.Field.Index(i).String()
		}
	}
	mapping := c.section(to[:len(to)-1], from.Key)
	mapping.Content = append(mapping.Content, key, value)
}

// Cluster API leaves this for cloud-init to render.
var hostnameTemplate = regexp.MustCompile(
	`^\{\{\s*(ds\.meta_data|v1)(\.local_hostname|\[["']local[_-]hostname["']\])\s*\}\}$`)

func (c *converter) nodeName() {
	e, given := c.given["nodeRegistration.name"]
	switch override := c.flags["--hostname-override"]; {
	case !given:
	case hostnameTemplate.MatchString(e.Value.Value):
		c.Warn(e.at, "is a template that cloud-init has not rendered; the VM's own name is used")
	case override != nil && !strings.EqualFold(override.Value, e.Value.Value):
		c.Warn(e.at, "is not used: hostname-override in kubeletExtraArgs replaces it")
	default:
		c.put(config.Field{"node", "name"}, e.Value, e)
	}
}

func (c *converter) skipVerification(e field) {
	quoted := e.Value.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 || e.Value.Value == "true"
	if e.Value.ShortTag() == "!!str" && quoted {
		c.Fail(e.at, "must be true or false with no quotes, as kubeadm requires")
	}
	c.put(config.Field{"discovery", "bootstrapToken", "unsafeSkipCAVerification"}, e.Value, e)
}

// records reads a list of mappings with the given keys, and calls use for each one that is sound.
func (c *converter) records(list field, keys []string, use func(values map[string]string, item field)) {
	if !c.Expect(list.Value, yaml.SequenceNode, list.at) {
		return
	}
	for i, item := range list.Value.Content {
		at, sound := c.Item(list.at.Aside(), i, item), true
		if !c.Expect(document.Target(item), yaml.MappingNode, at) {
			continue
		}
		values := map[string]string{}
		for e := range c.Entries(document.Target(item), at, document.AsTyped) {
			switch {
			case !slices.Contains(keys, e.Name):
				c.stray(func() { c.Unknown(e, at, keys) })
				sound = sound && c.Source.JoinDir != ""
			case document.IsNull(e.Value):
			case c.Expect(e.Value, yaml.ScalarNode, c.Field(at.Aside(), e.Name, e.Key)):
				values[e.Name] = e.Value.Value
			default:
				sound = false
			}
		}
		if !sound {
			continue
		}
		if values[keys[0]] == "" {
			c.Fail(at, "needs a %s", keys[0])
			continue
		}
		use(values, field{document.Entry{Key: item}, at})
	}
}

func (c *converter) taints() {
	e, given := c.given["nodeRegistration.taints"]
	if !given {
		return
	}
	// `agent run` registers both.
	if c.Source.JoinDir != "" && c.flags["--register-with-taints"] != nil && !isEmpty(e.Value) {
		c.Warn(e.at, "is not used: register-with-taints in kubeletExtraArgs replaces it")
		return
	}
	list := &yaml.Node{Kind: yaml.SequenceNode}
	c.put(config.Field{"node", "taints"}, list, e)
	c.records(e, []string{"key", "value", "effect", "timeAdded"}, func(taint map[string]string, item field) {
		if taint["timeAdded"] != "" {
			c.Warn(item.at, "timeAdded is not used: kubelet registers a taint without it")
		}
		pair := taint["key"]
		if taint["value"] != "" {
			pair += "=" + taint["value"]
		}
		n := text(pair+":"+taint["effect"], item.Key.Line)
		c.Aliases[n] = item.at.Field.String()
		list.Content = append(list.Content, n)
	})
}

// flatDiscovery nests the discovery fields of v1alpha3, as kubeadm's own conversion does.
func (c *converter) flatDiscovery(doc *yaml.Node, root *config.Origin) {
	first := func(to config.Field, names ...string) {
		for _, name := range names {
			if e, ok := c.given[name]; ok {
				c.put(to, e.Value, e)
				return
			}
		}
	}
	first(config.Field{"discovery", "tlsBootstrapToken"}, "tlsBootstrapToken", "token")
	if _, ok := c.given["discoveryFile"]; ok {
		first(config.Field{"discovery", "file", "kubeConfigPath"}, "discoveryFile")
		for _, name := range c.namesUnder("") {
			if e, ok := c.given[name]; ok && strings.HasPrefix(name, "discoveryToken") && !isEmpty(e.Value) {
				c.Warn(e.at, "is not used, because discoveryFile is set")
			}
		}
		return
	}
	token := config.Field{"discovery", "bootstrapToken"}
	c.section(token, doc)
	first(token.Child("token"), "discoveryToken", "token")
	first(token.Child("caCertHashes"), "discoveryTokenCACertHashes")
	if e, ok := c.given["discoveryTokenUnsafeSkipCAVerification"]; ok {
		c.skipVerification(e)
	}
	e, ok := c.given["discoveryTokenAPIServers"]
	if ok && c.Expect(e.Value, yaml.SequenceNode, e.at) && len(e.Value.Content) > 0 {
		c.put(token.Child("apiServerEndpoint"), document.Target(e.Value.Content[0]), e)
		if len(e.Value.Content) > 1 {
			c.Warn(e.at, "only the first endpoint is used")
		}
	}
	// A field that turns out to be missing is reported by the name that this version has for it.
	missing := root.Child("discovery").Child("bootstrapToken")
	for name, flat := range map[string]string{
		"token":             "discoveryToken",
		"apiServerEndpoint": "discoveryTokenAPIServers",
		"caCertHashes":      "discoveryTokenCACertHashes",
	} {
		if missing.Children[name] == nil {
			*missing.Child(name) = config.Origin{File: c.Source.Name, Alias: flat}
		}
	}
}

// isEmpty reports whether n is false, or a map or list with nothing in it.
func isEmpty(n *yaml.Node) bool {
	if n.Kind != yaml.ScalarNode {
		return len(n.Content) == 0
	}
	on, err := scalar.Bool(n.Value)
	return err == nil && !on
}

func text(value string, line int) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value, Line: line}
}

// texts returns the items of a list of single values.
func texts(list *yaml.Node) (items []string) {
	if list == nil {
		return nil
	}
	for _, item := range list.Content {
		items = append(items, document.Target(item).Value)
	}
	return items
}
