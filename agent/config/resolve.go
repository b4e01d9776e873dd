package config

import (
	"bytes"
	"context"
	"fmt"
	"os"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/agent/secret"
)

// Resolver gets the content of Values. Its errors name the source and never quote the content.
type Resolver struct {
	// ReadFile defaults to a bounded read of this machine's file.
	ReadFile func(path string) ([]byte, error)
	// KeyVault fetches a secret. Without it, a {keyVault} value is an error.
	KeyVault func(ctx context.Context, url string) (string, error)
}

// Bytes returns the content as it is, even if it is empty or the value is not set.
func (r Resolver) Bytes(ctx context.Context, v Value) ([]byte, error) {
	switch {
	case v.File != "":
		return r.file(v)
	case v.bound != nil:
		return []byte(*v.bound), nil
	case v.Env != "":
		text, ok := os.LookupEnv(v.Env)
		if !ok {
			return nil, fault.New(fault.Usage, "%s is not set", v).Fix("set it in the agent's environment, or use {file: PATH}")
		}
		return []byte(text), nil
	case v.KeyVault != "":
		if r.KeyVault == nil {
			return nil, fault.New(fault.Usage, "%s cannot be fetched by this command", v)
		}
		text, err := r.KeyVault(ctx, v.KeyVault)
		return []byte(text), err
	}
	return []byte(v.text()), nil
}

func (r Resolver) file(v Value) ([]byte, error) {
	read := r.ReadFile
	if read == nil {
		read = plaintext.ReadFile
	}
	data, err := read(v.File)
	if err == nil && len(data) > plaintext.MaxSize {
		err = plaintext.ErrTooLarge
	}
	// A ReadFile that calls a Resolver has named the file already.
	if err != nil && fault.CodeOf(err) == fault.Unclassified {
		err = fault.Default(fault.Usage, fmt.Errorf("cannot read %s: %w", v, plaintext.WithoutPath(err)))
	}
	if err != nil {
		return nil, err
	}
	return data, nil
}

// Secret returns text that must not be empty. A file is decoded as Text does and loses one
// trailing line ending; all else is kept exactly.
func (r Resolver) Secret(ctx context.Context, v Value) (secret.Text, error) {
	data, err := r.Bytes(ctx, v)
	if err != nil {
		return secret.Text{}, err
	}
	if v.File != "" {
		if data, err = plaintext.Decode(data); err != nil {
			return secret.Text{}, fault.New(fault.Usage, "%s: %w", v, err)
		}
		if line, ok := bytes.CutSuffix(data, []byte("\n")); ok {
			data = bytes.TrimSuffix(line, []byte("\r"))
		}
	}
	if len(data) == 0 {
		return secret.Text{}, emptyError(v)
	}
	return secret.New(string(data)), nil
}

// PEM returns every block of PEM, or of base64 of PEM, in canonical form.
// From then on secret.Redact hides the private keys among them.
func (r Resolver) PEM(ctx context.Context, v Value) ([]byte, error) {
	data, err := r.Bytes(ctx, v)
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, emptyError(v)
	}
	canonical, err := canonicalPEM(data)
	if err != nil {
		return nil, fault.New(fault.Usage, "%s: %w", v, err)
	}
	return canonical, nil
}

func emptyError(v Value) error {
	if !v.IsSet() {
		return fault.New(fault.Usage, "no value is set")
	}
	return fault.New(fault.Usage, "%s is empty", v)
}
