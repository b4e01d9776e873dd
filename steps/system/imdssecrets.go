package system

import (
	"context"
	"regexp"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/config/userdata"
	"azure-node-agent/agent/plaintext"
)

// blocksIMDS decides network.imds, and says why.
func (s *Steps) blocksIMDS(ctx context.Context) (blocks bool, why string, _ error) {
	if blocks, why = s.configBlocksIMDS(); why != "" {
		return blocks, why, nil
	}
	vm, err := s.VM(ctx)
	if err != nil {
		return false, "", err
	}
	if secret := secretIn(vm.UserData); secret != "" {
		return true, "user data holds " + secret, nil
	}
	return false, "it leads to no secret of this node's config", nil
}

// configBlocksIMDS gives no reason if the config leaves it open.
func (s *Steps) configBlocksIMDS() (blocks bool, why string) {
	switch access := s.Config.Network.IMDS; {
	case access == config.IMDSBlock || access == config.IMDSAllow:
		return access == config.IMDSBlock, "network.imds is " + string(access)
	case s.Config.Discovery != nil && s.Config.Discovery.ManagedIdentity != nil:
		return true, "the VM's identity can join the cluster"
	}
	for _, reference := range s.Config.References() {
		if reference.Value.KeyVault != "" {
			return true, "the VM's identity can read " + reference.Field.String() + " from Key Vault"
		}
	}
	return false, ""
}

var (
	bootstrapToken = regexp.MustCompile(`(?i:token)\W+[a-z0-9]{6}\.[a-z0-9]{16}\b`)
	privateKey     = regexp.MustCompile(`PRIVATE KEY-----`)
)

// secretIn names a secret in user data, or returns "". It goes by what IMDS serves, not by the merged config:
// a pod also reads what a later layer replaces, and user data that is no source of this run.
func secretIn(userData []byte) string {
	if len(userData) == 0 {
		return ""
	}
	configs, _ := userdata.Sources(userData)
	for _, source := range configs {
		cfg, _ := decode.Load(source)
		if field := cfg.InlineSecret(); field != nil {
			return field.String()
		}
	}
	switch text, _ := plaintext.Unpack(userData); {
	case bootstrapToken.Match(text):
		return "a bootstrap token"
	case privateKey.Match(text):
		return "a private key"
	}
	return ""
}
