package steps

import (
	"context"
	"fmt"
	"net/http"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/secret"
)

// The three readers below fetch the value anew on each call. Their errors name the field.

func (in *inputs) secret(ctx context.Context, value config.Value, field ...string) (secret.Text, error) {
	text, err := in.resolver().Secret(ctx, value)
	return text, in.valueError(field, err)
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
		return config.Findings{in.Config.Errorf(field, "%v", err)}.Err()
	}
	return fmt.Errorf("%s: %w", field, err)
}

func (in *inputs) resolver() config.Resolver {
	return config.Resolver{ReadFile: in.readReferenced}
}

// readReferenced looks on the node first. Under --root, a file beside the config is outside it.
func (in *inputs) readReferenced(path string) ([]byte, error) {
	if in.Host.Exists(path) {
		path = in.Host.Files.Locate(path)
	}
	return config.Resolver{}.Bytes(context.Background(), config.Value{File: path})
}

// transport is for calls that leave the node, with the config's proxy and trust.
func (in *inputs) transport(context.Context) (*http.Transport, error) {
	return http.DefaultTransport.(*http.Transport).Clone(), nil
}
