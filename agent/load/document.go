package load

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/secret"
)

var (
	// keyOf names the private key that each certificate is rotated with.
	keyOf = map[string]config.Field{
		"cluster.ca":                    {"controlPlane", "caKey"},
		"cluster.apiServerCert":         {"controlPlane", "apiServerKey"},
		"credentials.clientCert":        {"credentials", "clientKey"},
		"controlPlane.admin.cert":       {"controlPlane", "admin", "key"},
		"controlPlane.aggregation.ca":   {"controlPlane", "aggregation", "key"},
		"controlPlane.aggregation.cert": {"controlPlane", "aggregation", "key"},
		"controlPlane.etcd.serverCert":  {"controlPlane", "etcd", "serverKey"},
		"controlPlane.etcd.clientCert":  {"controlPlane", "etcd", "clientKey"},
	}
	authorityField = regexp.MustCompile(`^(trustedCAs\[\d+\]|(cluster|controlPlane\.etcd|containerd\.registries.*)\.ca)$`)
	// Settings that are passed on unread may hold a secret that only their name or form gives away.
	passedOn      = regexp.MustCompile(`^(kubelet\.(flags|config)|containerd\.config)\b`)
	passedSecret  = regexp.MustCompile(`(?i)(password|secret|token)"?\]?$|header`)
	urlCredential = regexp.MustCompile(`://[^/\s]*@`)
)

// document is a config split into what may be shown and its inline secrets.
type document struct {
	root *yaml.Node
	// text is root as YAML.
	text    string
	secrets []inlineSecret
}

type inlineSecret struct {
	gap
	// value is YAML.
	value string
}

// newDocument takes out whatever the config's view masks, and a little more.
func newDocument(cfg *config.NodeConfig) (*document, error) {
	wholeText, wholeErr := cfg.Snapshot(nil)
	viewText, viewErr := cfg.View().YAML()
	root, rootErr := parse(wholeText)
	view, parseErr := parse(viewText)
	if err := errors.Join(wholeErr, viewErr, rootErr, parseErr); err != nil {
		return nil, err
	}
	taken, shown := map[*yaml.Node]yaml.Node{}, indexOf(view)
	walk(root, nil, func(n *yaml.Node, field config.Field) {
		if standIn := standInFor(n, field, shown); standIn != nil {
			taken[n], *n = *n, *standIn
		}
	})
	text, err := yaml.Marshal(root)
	d := &document{root: root, text: string(text)}
	for _, gap := range gapsIn(root) {
		if original, ok := taken[gap.node]; ok && err == nil {
			text, err = yaml.Marshal(&original)
			d.secrets = append(d.secrets, inlineSecret{gap, string(text)})
		}
	}
	return d, err
}

// standInFor returns what a revision has in place of n, or nil if it has n itself.
func standInFor(n *yaml.Node, field config.Field, shown index) *yaml.Node {
	if len(field) == 0 {
		return nil
	}
	name, seen := field.String(), shown.text(field)
	isText, masked := n.ShortTag() == "!!str", seen == secret.Mask && n.Value != secret.Mask
	switch key := partner(field); {
	case isText && key != nil && shown.text(key) != "":
		return notKeptReference()
	case isText && passedOn.MatchString(name) && passedSecret.MatchString(name) && n.Value != "":
		return textNode(notKept)
	case isText && (passedOn.MatchString(name) || field[0] == "proxy") && urlCredential.MatchString(n.Value):
		// The host is config, which a rollback undoes.
		return textNode(urlCredential.ReplaceAllString(n.Value, "://"+notKept+"@"))
	case masked && authorityField.MatchString(name):
		// The view masks certificates that have other text around them.
		blocks, err := config.Resolver{}.PEM(context.Background(), config.Literal(n.Value))
		if err == nil && !bytes.Contains(blocks, []byte("PRIVATE KEY")) {
			return textNode(string(blocks))
		}
		return notKeptReference()
	case masked:
		return notKeptReference()
	case isText && seen != n.Value && strings.HasSuffix(seen, "?"+secret.Mask):
		return textNode(strings.TrimSuffix(seen, secret.Mask) + notKept)
	}
	return nil
}

// partner returns the field of the key that goes with the certificate at field, or nil.
func partner(field config.Field) config.Field {
	if last := len(field) - 1; field[last] == "peerCert" && field[0] == "controlPlane" {
		return field[:last].Child("peerKey")
	}
	return keyOf[field.String()]
}

// gap is a place where a revision lacks a secret.
type gap struct {
	node  *yaml.Node
	field config.Field
	// key says what the secret is for, and is the same wherever that stands in a list.
	key string
}

func gapsIn(root *yaml.Node) (gaps []gap) {
	nodes := indexOf(root)
	walk(root, nil, func(n *yaml.Node, field config.Field) {
		inText := n.Value != notKeptPath && strings.Contains(n.Value, notKept)
		if len(field) > 0 && (inText || isNotKeptReference(n)) {
			gaps = append(gaps, gap{n, field, secretKey(nodes, field)})
		}
	})
	return gaps
}

// secretKey is the field with no list index, and a hash of the settings that say whose secret it is.
func secretKey(nodes index, field config.Field) string {
	last := len(field) - 1
	name, owners := slices.Clone(field), []config.Field{field}
	beside := func(names ...string) {
		for _, name := range names {
			owners = append(owners, field[:last].Child(name))
		}
	}
	switch field[0] {
	case "files":
		name[1] = "*"
		beside("path", "base64")
	case "hooks":
		name[1], owners = "*", append(owners, field[:2].Child("name"))
	case "containerd":
		beside("username")
	case "cloudProvider":
		owners = append(owners, config.Field{"cloudProvider", "config", "aadClientId"})
	case "discovery":
		owners = append(owners, config.Field{"discovery", "bootstrapToken", "apiServerEndpoint"},
			config.Field{"discovery", "file", "kubeConfigPath"})
	case "cluster", "credentials", "controlPlane":
		owners = append(owners, config.Field{"cluster", "ca"})
		if slices.Contains(field, "members") {
			name[3] = "*"
			beside("name", "address")
		}
		// A certificate and its key must come from the same config.
		if key := partner(field); key != nil {
			owners = append(owners, key)
		}
		beside("cert", "clientCert", "serverCert", "peerCert")
	}
	var identity bytes.Buffer
	for _, owner := range owners {
		fmt.Fprintf(&identity, "%q", nodes.text(owner))
	}
	return name.String() + " " + shortHash(identity.Bytes())
}

// name hashes the settings, not their spelling.
func (d *document) name() string {
	var settings bytes.Buffer
	walk(d.root, nil, func(n *yaml.Node, field config.Field) {
		if len(field) > 0 && len(n.Content) == 0 && (n.Kind == yaml.ScalarNode || emptyCounts(field)) {
			fmt.Fprintf(&settings, "%q %s %q\n", []string(field), n.ShortTag(), n.Value)
		}
	})
	return shortHash(settings.Bytes())
}

// emptyCounts reports whether an empty map or list at field means something else than none.
func emptyCounts(field config.Field) bool {
	return len(field) > 2 && field[1] == "config" || len(field) == 3 && field[1] == "registries" ||
		field[len(field)-1] == "roleLabels" || len(field) == 4 && field[2] == "members"
}

func shortHash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:5])
}
