package load

import (
	"context"
	"encoding/base64"
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/encode"
	"azure-node-agent/agent/plaintext"
)

var kubeconfigSecret = regexp.MustCompile(`(token|client-key-data|password)"?\s*:`)

// withFilesInlined returns the document, with the content of each file of this machine in place of its path.
func (p *packer) withFilesInlined() string {
	inlined := map[string]*yaml.Node{}
	for _, reference := range p.References() {
		if reference.Value.Env != "" {
			p.fail(reference.Field, "%s will not be set on the VM; use {file: PATH} or {keyVault: URL}", reference.Value)
		} else if content, found := p.readLocal(reference); found {
			inlined[reference.Field.String()] = p.inline(reference, content)
		}
	}
	for i, file := range p.Files {
		at := config.Field{"files"}.Index(i).Child("content")
		isPrivate := file.Permissions() != 0 && file.Permissions()&0o004 == 0
		if isPrivate && (file.Content.IsInline() || inlined[at.String()] != nil) {
			p.warn(at, "has a mode that keeps it from other users, but %s; for a secret use {keyVault: URL}", exposed)
		}
	}
	root := p.Revealed(p.carryKubeconfigs()).Root
	for field, n := range settings(root) {
		if content := inlined[field.String()]; content != nil {
			*n = *content
		}
	}
	text, _ := encode.Document{Root: root}.YAML() // Whatever a config can hold encodes.
	return string(text)
}

// readLocal finds nothing for a file that is the VM's own, or that the config itself writes.
func (p *packer) readLocal(reference config.Reference) (content []byte, found bool) {
	path := reference.Value.File
	writes := func(file config.File) bool {
		return file.Path == path && file.Content.File != path && file.Secret.File != path
	}
	if path == "" || slices.ContainsFunc(p.Files, writes) {
		return nil, false
	}
	content, err := plaintext.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !p.isBesideConfig(reference):
		p.warn(reference.Field, "%s is not on this machine, so it must be in the VM's image", path)
	case err != nil:
		p.fail(reference.Field, "cannot read %s: %v", path, plaintext.WithoutPath(err))
	}
	return content, err == nil
}

// isBesideConfig tells a mistyped relative path, which would leave a whole pool without the file.
func (p *packer) isBesideConfig(reference config.Reference) bool {
	dir := absolute(filepath.Dir(p.Errorf(reference.Field, "").File))
	below, err := filepath.Rel(dir, reference.Value.File)
	return err == nil && filepath.IsLocal(below) && dir != filepath.Dir(dir)
}

// inline returns what means the same to a node as a file with this content.
func (p *packer) inline(reference config.Reference, content []byte) *yaml.Node {
	field, text := reference.Field, string(content)
	var err error
	switch field[0] {
	case "files":
		text, err = p.fileText(field, content)
	case "proxy", "cloudProvider":
		if content, err = plaintext.Decode(content); err == nil {
			text = strings.TrimSuffix(strings.TrimSuffix(string(content), "\n"), "\r")
		}
	default:
		if content, err = (config.Resolver{}).PEM(context.Background(), config.Literal(text)); err == nil {
			text = string(content)
		}
	}
	key, _ := config.LookupCloudKey(field[len(field)-1])
	switch {
	case reference.IsSecret(text):
		p.fail(field, toKeyVault)
	case len(text) == 0 && field[0] != "files":
		p.fail(field, "%s is empty", reference.Value)
	case err != nil:
		p.fail(field, "%s: %v", reference.Value, err)
	case field[0] == "cloudProvider" && (key.Type == config.CloudObject || key.Type == config.CloudList):
		return encode.Of(config.CloudSetting{JSON: content}.Decoded(), nil).Root
	}
	return encode.Of(text, nil).Root
}

// fileText keeps an entry of files the same byte for byte, by way of base64 if it is not text.
func (p *packer) fileText(field config.Field, content []byte) (_ string, err error) {
	index, _ := strconv.Atoi(field[1])
	switch file := &p.Files[index]; {
	case file.Base64:
		content, err = plaintext.Decode(content)
	case !utf8.Valid(content) || slices.Contains(content, 0):
		file.Base64 = true
		return base64.StdEncoding.EncodeToString(content), nil
	}
	return string(content), err
}

// carryKubeconfigs adds a discovery file to files, since its field takes only a path. It returns the new paths.
func (p *packer) carryKubeconfigs() map[string]string {
	moved := map[string]string{}
	for _, reference := range p.PathReferences() {
		content, found := p.readLocal(reference)
		text, err := plaintext.Decode(content)
		switch {
		case !found:
		case err != nil:
			p.fail(reference.Field, "%s: %v", reference.Value, err)
		case kubeconfigSecret.Match(text):
			p.fail(reference.Field, "has credentials, and %s; take them out, and set discovery.tlsBootstrapToken to "+
				"{keyVault: URL}", exposed)
		default:
			path := p.node.Join(p.node.Dir(p.node.Paths.ConfigFile), "files", "discovery.kubeconfig")
			moved[reference.Value.File] = path
			p.Files = append(p.Files, config.File{Path: path, Content: config.Literal(string(text))})
		}
	}
	return moved
}
