package load

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/secret"
)

var (
	// keyOf turns the field of a certificate into that of the private key that it is rotated with.
	keyOf = strings.NewReplacer("cluster.ca", "controlPlane.caKey", "cluster.apiServerCert", "controlPlane.apiServerKey",
		"aggregation.ca", "aggregation.key", ".cert", ".key", "Cert", "Key")
	pairedField    = regexp.MustCompile(`^(cluster|credentials|controlPlane)\.`)
	authorityField = regexp.MustCompile(`^(trustedCAs\[\d+\]|(cluster|controlPlane\.etcd|containerd\.registries.*)\.ca)$`)
	// Settings that are passed on unread may hold a secret that only their name or form gives away.
	passedOn      = regexp.MustCompile(`^(kubelet\.(flags|config)|containerd\.config)\b`)
	passedSecret  = regexp.MustCompile(`(?i)(password|secret|token)"?\]?$|header`)
	urlCredential = regexp.MustCompile(`://[^/\s]*@`)
	hintOfSecret  = regexp.MustCompile(`(?i)secret|pass|pwd|token|key|cred|auth|sas|connection|://[^/\s]*@`)

	// owners are, by section, the settings beside or above a secret that say whose it is.
	owners = map[string][]string{
		"files": {"path", "base64"}, "hooks": {"name"}, "containerd": {"username"}, "cloudProvider": {"config.aadClientId"},
		"discovery":    {"bootstrapToken.apiServerEndpoint", "file.kubeConfigPath"},
		"credentials":  {"cluster.ca", "clientCert"},
		"controlPlane": {"cluster.ca", "name", "address", "cert", "clientCert", "serverCert", "peerCert"},
		"cluster":      {"cluster.ca"},
	}
	placeInList = regexp.MustCompile(`^(files|hooks|controlPlane\.etcd\.members)\[\d+\]`)
)

// gap is a place where a revision lacks a secret.
type gap struct {
	field config.Field
	// key says what the secret is for, and is the same wherever that stands in a list.
	key string
	// value is the secret as YAML, if it is known.
	value string
	node  *yaml.Node
}

// split takes out of the config whatever its view masks, and a little more.
func split(cfg *config.NodeConfig) (Revision, []gap) {
	// A view also hides the content of a private file, which is config unless it is given as a secret.
	anyMode := *cfg
	anyMode.Files = slices.Clone(cfg.Files)
	for i := range anyMode.Files {
		anyMode.Files[i].Mode = ""
	}
	root, shown, taken := cfg.Revealed(nil).Root, textsOf(anyMode.View().Root), map[*yaml.Node]string{}
	// The name is a hash of the settings, not of their spelling.
	name := sha256.New()
	for field, n := range settings(root) {
		if standIn := standInFor(n, field.String(), shown); standIn != "" && !isCloudSetting(field, n) {
			taken[n] = textOf(n)
			*n = *parse(standIn)
		}
		_, _ = io.WriteString(name, lineOf(field, n))
	}
	gaps := gapsIn(root)
	for i := range gaps {
		gaps[i].value = taken[gaps[i].node]
	}
	return Revision{Name: fmt.Sprintf("%.5x", name.Sum(nil)), Config: textOf(root)}, gaps
}

// isCloudSetting tells config, which a pool must pace, among the keys of azure.json. A view masks every unknown one.
func isCloudSetting(field config.Field, n *yaml.Node) bool {
	if len(field) != 3 || field[0] != "cloudProvider" || field[1] != "config" || useOf(field) == forCloud {
		return false
	}
	if n.Kind == yaml.ScalarNode && n.ShortTag() != "!!str" {
		return true
	}
	isPlain := func(field config.Field, n *yaml.Node) bool {
		return !hintOfSecret.MatchString(field.String()+" "+n.Value) && secret.ShapeIn([]byte(n.Value)) == "" &&
			config.PKCS12([]byte(n.Value)) == nil && !config.HoldsPrivateKey(n.Value)
	}
	return isPlain(field, n) && walk(n, field, isPlain)
}

// lineOf spells a setting in one way. It is empty for a map or list that says nothing but what is in it.
func lineOf(field config.Field, n *yaml.Node) string {
	if len(n.Content) > 0 || n.Kind != yaml.ScalarNode && !emptyCounts(field) {
		return ""
	}
	return fmt.Sprintf("%q %s %q\n", []string(field), n.ShortTag(), n.Value)
}

// emptyCounts reports whether an empty map or list at field means something else than none.
func emptyCounts(field config.Field) bool {
	return len(field) > 2 && field[1] == "config" || len(field) == 3 && field[1] == "registries" ||
		field[len(field)-1] == "roleLabels" || len(field) == 4 && field[2] == "members"
}

// standInFor returns, as YAML, what a revision has in place of n. It is empty if it has n itself.
func standInFor(n *yaml.Node, field string, shown map[string]string) string {
	seen, key := shown[field], keyOf.Replace(field)
	isText, masked := n.ShortTag() == "!!str", seen == secret.Mask && n.Value != secret.Mask
	switch passed := isText && passedOn.MatchString(field); {
	case isText && pairedField.MatchString(field) && key != field && shown[key] != "":
		return notKeptReference
	case passed && passedSecret.MatchString(field) && n.Value != "":
		return notKept
	case (passed || strings.HasPrefix(field, "proxy.")) && urlCredential.MatchString(n.Value):
		// The host is config, which a rollback undoes.
		return strconv.Quote(urlCredential.ReplaceAllString(n.Value, "://"+notKept+"@"))
	case masked:
		// The view also masks certificates that have other text around them.
		blocks, err := config.Resolver{}.PEM(context.Background(), config.Literal(n.Value))
		if authorityField.MatchString(field) && err == nil && !bytes.Contains(blocks, []byte("PRIVATE KEY")) {
			return strconv.Quote(string(blocks))
		}
		return notKeptReference
	case isText && seen != n.Value && strings.HasSuffix(seen, "?"+secret.Mask):
		return strconv.Quote(strings.TrimSuffix(seen, secret.Mask) + notKept)
	}
	return ""
}

func gapsIn(root *yaml.Node) (gaps []gap) {
	texts := textsOf(root)
	for field, n := range settings(root) {
		name := field.String()
		if texts[name] != notKeptReference && (n.Value == notKeptPath || !strings.Contains(n.Value, notKept)) {
			continue
		}
		// A certificate and its key must come from the same config.
		identity := []string{texts[name], texts[keyOf.Replace(name)]}
		for i := range field {
			for _, owner := range owners[field[0]] {
				identity = append(identity, texts[strings.TrimPrefix(field[:i].String()+"."+owner, ".")])
			}
		}
		owner := sha256.Sum256(fmt.Appendf(nil, "%q", identity))
		key := fmt.Sprintf("%s %.5x", placeInList.ReplaceAllString(name, "$1"), owner)
		gaps = append(gaps, gap{field: field, key: key, node: n})
	}
	return gaps
}
