package system

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"regexp"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/config/userdata"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/agent/secret"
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
	if found := secretIn(vm.UserData); found != "" {
		return true, "user data holds " + found, nil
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

// encoded matches base64, as cloud-init's files and MIME parts may be.
var encoded = regexp.MustCompile(`[A-Za-z0-9+/]{24,}(\s+[A-Za-z0-9+/]{24,})*(\s+[A-Za-z0-9+/]*=+|=*)`)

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
	text, _ := plaintext.Unpack(userData)
	found := secret.ShapeIn(text)
	for _, run := range encoded.FindAll(text, -1) {
		// What decodes before a fault is worth a look too.
		decoded, _ := base64.StdEncoding.AppendDecode(nil, bytes.Join(bytes.Fields(run), nil))
		if unpacked, err := plaintext.Unpack(decoded); err == nil {
			decoded = unpacked
		}
		found = cmp.Or(found, secret.ShapeIn(decoded))
	}
	return found
}
