package config

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// maxCustomData is Azure's limit: 87,380 characters of base64.
	maxCustomData = 65535
	makeRoom      = "put large files in the image or in Key Vault"

	nodeConfigPath = "/etc/azure-node-agent/config.yaml"
	carriedDir     = "/etc/azure-node-agent/files/"

	// cloud-init's script has no set -e, and other commands may be merged in after this one.
	runCommand = "agent run || exit $?"

	// cloud-init writes files once per VM and syncs none, so a power cut may leave them empty for good.
	// Until a note says that they were synced, each later boot has it write them again.
	syncedNote     = "/var/lib/cloud/instance/azure-node-agent.synced"
	syncCommand    = "find /etc/azure-node-agent/ ! -type l -exec sync {} + && touch " + syncedNote + " && sync " + syncedNote
	rewriteCommand = "if [ -e /var/lib/cloud/instance/sem/config_write_files ] && [ ! -e " + syncedNote + " ]; then\n" +
		"  cloud-init single --name write_files --frequency always &&\n" +
		"    " + syncCommand + "\n" +
		"fi\n"
)

var (
	jinjaMarkup      = regexp.MustCompile(`\{[{%#]`)
	unsafeInFileName = regexp.MustCompile(`[^\w.-]`)
	kubeconfigSecret = regexp.MustCompile(`(token|client-key-data|password)"?\s*:`)
)

// CloudInit returns a #cloud-config that writes c to a Linux VM and runs the agent there. It
// carries along each file that c refers to and that exists on this machine. The result is nil when
// the findings hold an error.
func CloudInit(c *NodeConfig) ([]byte, Findings) {
	load := cargo{config: c, moved: map[string]string{}}
	load.gather()
	content, err := formatYAML(encoder{reveal: true, moved: load.moved}.config(c))
	if err != nil {
		return nil, append(load.findings, c.Errorf(nil, "%v", err))
	}
	if load.findings.Err() != nil {
		return nil, load.findings
	}
	// The config goes last: a daemon that is watching it must find the rest in place.
	load.files = append(load.files, carriedFile{nodeConfigPath, content})

	var out []byte
	for _, form := range cloudConfigForms {
		if out, err = cloudConfig(load.files, form); err != nil {
			return nil, append(load.findings, c.Errorf(nil, "%v", err))
		} else if len(out) > maxCustomData {
			continue
		}
		if !form.synced {
			load.warn(nil, "the #cloud-config has no room for the commands that keep its files through a power cut; %s", makeRoom)
		}
		return out, load.findings
	}
	return nil, append(load.findings, c.Errorf(nil, "the #cloud-config is %d bytes even when compressed, and Azure takes %d; %s", len(out), maxCustomData, makeRoom))
}

type cloudConfigForm struct{ compressed, synced bool }

// The first form that fits is used.
var cloudConfigForms = []cloudConfigForm{{synced: true}, {compressed: true, synced: true}, {}, {compressed: true}}

// cargo is the files that go to the VM.
type cargo struct {
	config   *NodeConfig
	files    []carriedFile
	moved    map[string]string
	findings Findings
}

type carriedFile struct {
	path    string
	content []byte
}

func (g *cargo) gather() {
	const exposure = "puts a secret in the output; send that as custom data, never as user data, or use {keyVault: URL}"
	for _, r := range g.config.References() {
		content := r.Value.text()
		switch {
		case r.Value.Env != "":
			g.warn(r.Field, "%s will not be set when cloud-init runs the agent; use {file: PATH} or {keyVault: URL}", r.Value)
		case r.Value.File != "":
			content = string(g.carry(r.Field, r.Value.File))
		}
		if content != "" && isSecret(r.tag, content) {
			g.warn(r.Field, exposure)
		}
	}
	walk(reflect.ValueOf(g.config), nil, "", func(v reflect.Value, field Field, tag string) {
		isPath := tag == tagPath && v.Kind() == reflect.String && v.Len() > 0 && !strings.Contains(v.String(), "://")
		if isPath && kubeconfigSecret.Match(g.carry(field, v.String())) {
			g.warn(field, exposure)
		}
	})
}

func (g *cargo) warn(field Field, format string, args ...any) {
	g.findings = append(g.findings, g.config.Warnf(field, format, args...))
}

// carry takes a file along, once, and returns its content.
func (g *cargo) carry(field Field, path string) []byte {
	content, err := readFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		g.warn(field, "%s is not on this machine, so it must be on the VM", path)
	case err != nil:
		g.findings = append(g.findings, g.config.Errorf(field, "cannot read %s: %v", path, withoutPath(err)))
	case g.moved[path] == "":
		name := unsafeInFileName.ReplaceAllString(filepath.Base(path), "_")
		g.moved[path] = fmt.Sprintf("%s%d-%s", carriedDir, len(g.files)+1, name)
		g.files = append(g.files, carriedFile{g.moved[path], content})
	}
	return content
}

func cloudConfig(files []carriedFile, form cloudConfigForm) ([]byte, error) {
	writeFiles := &yaml.Node{Kind: yaml.SequenceNode}
	for _, file := range files {
		item := mappingNode(textNode("path"), textNode(file.path), textNode("permissions"), textNode("0600"))
		content, encoding, err := encodeContent(file.content, form.compressed)
		if err != nil {
			return nil, err
		}
		if encoding != "" {
			item.Content = append(item.Content, textNode("encoding"), textNode(encoding))
		}
		item.Content = append(item.Content, textNode("content"), textNode(content))
		writeFiles.Content = append(writeFiles.Content, item)
	}
	firstBoot := &yaml.Node{Kind: yaml.SequenceNode}
	top := mappingNode(textNode("write_files"), writeFiles, textNode("runcmd"), firstBoot)
	if form.synced {
		everyBoot := &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{textNode(rewriteCommand)}}
		top.Content = append(top.Content, textNode("bootcmd"), everyBoot)
		firstBoot.Content = append(firstBoot.Content, textNode(syncCommand))
	}
	firstBoot.Content = append(firstBoot.Content, textNode(runCommand))
	out, err := formatYAML(top)
	return append([]byte("#cloud-config\n"), out...), err
}

// encodeContent leaves plain only what survives both Azure's tools and being made a jinja template.
func encodeContent(content []byte, compress bool) (text, encoding string, err error) {
	if compress {
		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		_, err = w.Write(content)
		err = errors.Join(err, w.Close())
		return base64.StdEncoding.EncodeToString(zipped.Bytes()), "gz+b64", err
	}
	if blockText.Match(content) && !jinjaMarkup.Match(content) {
		return string(content), "", nil
	}
	return base64.StdEncoding.EncodeToString(content), "b64", nil
}
