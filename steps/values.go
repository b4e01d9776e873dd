package steps

import (
	"context"
	"fmt"
	"strings"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/secret"
	"azure-node-agent/metadata/keyvault"
)

// The readers below ask Key Vault for a secret once per run, and read any other source on each
// call. They may be called concurrently. Their errors name the field.

func (in *inputs) secret(ctx context.Context, value config.Value, field ...string) (secret.Text, error) {
	text, err := in.resolver().Secret(ctx, value)
	if value.File != "" && err == nil && text.Reveal() != strings.TrimSpace(text.Reveal()) {
		// It may be meant, so it stays; more often an editor put it there.
		if _, said := in.facts.LoadOrStore("white space in "+value.File, nil); !said {
			in.Log.Warnf("%s: %s has white space or a blank line around the secret, which is kept; remove it unless it is part of the secret", config.Field(field), value)
		}
	}
	return text, in.valueError(field, err)
}

// rereadSecret is secret for a later attempt: it asks Key Vault again.
func (in *inputs) rereadSecret(ctx context.Context, value config.Value, field ...string) (secret.Text, error) {
	if value.KeyVault != "" {
		if vault, err := in.keyVault(ctx); err == nil {
			vault.Forget(value.KeyVault)
		}
	}
	return in.secret(ctx, value, field...)
}

func (in *inputs) pem(ctx context.Context, value config.Value, field ...string) ([]byte, error) {
	content, err := in.resolver().PEM(ctx, value)
	return content, in.valueError(field, err)
}

func (in *inputs) bytes(ctx context.Context, value config.Value, field ...string) ([]byte, error) {
	content, err := in.resolver().Bytes(ctx, value)
	return content, in.valueError(field, err)
}

func (in *inputs) valueError(field config.Field, err error) error {
	switch {
	case err == nil:
		return nil
	case fault.CodeOf(err) == fault.Unclassified:
		return in.configError(field, "%v", err)
	}
	return fmt.Errorf("%s: %w", field, err)
}

func (in *inputs) resolver() config.Resolver {
	return config.Resolver{ReadFile: in.readReferenced, KeyVault: in.readVault}
}

// readReferenced looks on the node first. Under --root, a file beside the config is outside it.
func (in *inputs) readReferenced(path string) ([]byte, error) {
	if in.Host.Exists(path) {
		path = in.Host.Files.Locate(path)
	}
	return config.Resolver{}.Bytes(context.Background(), config.Value{File: path})
}

func (in *inputs) readVault(ctx context.Context, url string) (string, error) {
	vault, err := in.keyVault(ctx)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, in.Config.KeyVault.Timeout.Or(5*time.Minute))
	defer cancel()
	text, err := vault.Secret(ctx, url)
	return text, fault.Default(fault.KeyVault, err)
}

func (in *inputs) keyVault(ctx context.Context) (*keyvault.Client, error) {
	return fact(ctx, in, "key vault", func(ctx context.Context) (*keyvault.Client, error) {
		const remedy = "give the value as {file: PATH} or {env: NAME}, or "
		if requireAzure(in.Config) != nil {
			return nil, fault.New(fault.KeyVault, "this machine is not an Azure VM, so it has no identity to read Key Vault with").Fix(remedy + "set imds.endpoint")
		}
		if in.Config.IMDS.Disabled {
			return nil, fault.New(fault.KeyVault, "Key Vault needs a token from IMDS, which is disabled").Fix(remedy + "remove imds.disabled")
		}
		cloud, err := in.cloud(ctx)
		if err != nil {
			return nil, err
		}
		// What is kept in the vault cannot help to reach it.
		transport, err := in.newTransport(ctx, func(value config.Value) bool { return value.KeyVault == "" })
		if err != nil {
			return nil, err
		}
		client, err := keyvault.New(keyvault.Options{
			Cloud:        cloud,
			IMDSEndpoint: in.Config.IMDS.Endpoint,
			Identity:     in.Config.KeyVault.Identity,
			AllowedHosts: in.Config.KeyVault.AllowedHosts,
			Transport:    transport,
			OnRetry:      logRetry(in.Log),
		})
		return client, fault.Default(fault.Usage, err)
	})
}

// configError is a fault in the config that shows only during a run.
func (in *inputs) configError(field config.Field, format string, args ...any) error {
	return config.Findings{in.Config.Errorf(field, format, args...)}.Err()
}

// placeOf gives "field in file:line", or the field alone if no file set it.
func (in *inputs) placeOf(field config.Field) string {
	if where := in.Config.Where(field); where != "" {
		return field.String() + " in " + where
	}
	return field.String()
}
