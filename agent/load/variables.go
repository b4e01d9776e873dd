package load

import (
	"regexp"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
)

// cseSecret matches aks-engine's secrets. Some reach the config in pieces, and a worker uses few of them.
var cseSecret = regexp.MustCompile(`(?i)PRIVATE_KEY|SECRET|PASSWORD|^KUBECONFIG_KEY$`)

// WithoutSecretVariables returns those NAME=value pairs that are not there for the config's sake.
// Names match in any case, as on Windows, and as the proxy's two spellings do.
func (r Request) WithoutSecretVariables(environ []string, cfg *config.NodeConfig) []string {
	references := cfg.References()
	return slices.DeleteFunc(slices.Clone(environ), func(pair string) bool {
		name, value, _ := strings.Cut(pair, "=")
		namesIt := func(reference config.Reference) bool {
			isPlainProxy := reference.Field[0] == "proxy" && !reference.IsSecret(value)
			return reference.Value.Env != "" && strings.EqualFold(reference.Value.Env, name) && !isPlainProxy
		}
		return slices.ContainsFunc(references, namesIt) || r.Kept[cseKey].Once && cseSecret.MatchString(name)
	})
}
