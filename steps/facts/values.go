package facts

import (
	"context"
	"crypto/x509"
	"strings"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/pki"
	"azure-node-agent/agent/secret"
	"azure-node-agent/metadata/keyvault"
	"azure-node-agent/steps/internal/cloudconfig"
)

// Secret, PEM and Bytes ask Key Vault for a secret once per run, and read any other source on each
// call. Their errors name the field.
func (r *Run) Secret(ctx context.Context, value config.Value, field ...string) (secret.Text, error) {
	text, err := r.resolver(ctx).Secret(ctx, value)
	if value.File != "" && err == nil && text.Reveal() != strings.TrimSpace(text.Reveal()) {
		// It may be meant, so it stays; more often an editor put it there.
		if _, said := r.paddedFiles.LoadOrStore(value.File, nil); !said {
			r.Log.Warnf("%s: %s has white space or a blank line around the secret, which is kept; "+
				"remove it unless it is part of the secret", config.Field(field), value)
		}
	}
	return text, r.ValueError(field, err)
}

func (r *Run) PEM(ctx context.Context, value config.Value, field ...string) ([]byte, error) {
	content, err := r.resolver(ctx).PEM(ctx, value)
	return content, r.ValueError(field, err)
}

func (r *Run) Bytes(ctx context.Context, value config.Value, field ...string) ([]byte, error) {
	content, err := r.resolver(ctx).Bytes(ctx, value)
	return content, r.ValueError(field, err)
}

func (r *Run) resolver(ctx context.Context) config.Resolver {
	read := func(path string) ([]byte, error) { return r.readReferenced(ctx, path) }
	return config.Resolver{ReadFile: read, KeyVault: r.readVault}
}

func (r *Run) readVault(ctx context.Context, url string) (string, error) {
	vault, err := r.keyVault(ctx)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, r.Config.KeyVault.Timeout.Or(5*time.Minute))
	defer cancel()
	text, err := vault.Secret(ctx, url)
	return text, fault.Default(fault.KeyVault, err)
}

func (r *Run) keyVault(ctx context.Context) (*keyvault.Client, error) {
	return r.vault.Get(func() (*keyvault.Client, error) {
		const remedy = "give the value as {file: PATH} or {env: NAME}, or "
		if RequireAzure(r.Config) != nil {
			return nil, fault.New(fault.KeyVault,
				"this machine is not an Azure VM, so it has no identity to read Key Vault with").
				Fix(remedy + "set imds.endpoint")
		}
		if r.Config.IMDS.Disabled {
			return nil, fault.New(fault.KeyVault, "Key Vault needs a token from IMDS, which is disabled").
				Fix(remedy + "remove imds.disabled")
		}
		cloud, err := r.Cloud(ctx)
		if err != nil {
			return nil, err
		}
		// What is kept in the vault cannot help to reach it.
		transport, err := r.newTransport(ctx, false)
		if err != nil {
			return nil, err
		}
		client, err := keyvault.New(keyvault.Options{
			Cloud:            cloud,
			IMDSEndpoint:     r.Config.IMDS.Endpoint,
			Identity:         r.Config.KeyVault.Identity,
			FallbackIdentity: r.providerIdentity(ctx),
			AllowedHosts:     r.Config.KeyVault.AllowedHosts,
			Transport:        transport,
			OnRetry:          logRetry(r.Log),
		})
		return client, fault.Default(fault.Usage, err)
	})
}

// providerIdentity is the one that azure.json names, if it can be read without the vault.
func (r *Run) providerIdentity(ctx context.Context) string {
	if r.vaultURL(r.Config.CloudProvider.Config[cloudconfig.KeyIdentityID].Value) != "" {
		return ""
	}
	// The step that writes azure.json reports a failure.
	id, _ := r.CloudSetting(ctx, cloudconfig.KeyIdentityID)
	return id
}

// ReadCertificates reads a value that holds one certificate or more.
func (r *Run) ReadCertificates(
	ctx context.Context, value config.Value, field config.Field,
) ([]*x509.Certificate, error) {
	content, err := r.PEM(ctx, value, field...)
	if err != nil {
		return nil, err
	}
	certs, err := pki.ParseCertificates(content)
	return certs, r.CertificateError(field, err)
}
