// Package cloudinit writes a config as the #cloud-config that provisions a VM with it.
package cloudinit

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/encode"
	"azure-node-agent/agent/plaintext"
)

const (
	// maxCustomData is Azure's limit: 87,380 characters of base64.
	maxCustomData = 65535
	makeRoom      = "put large files in the image or in Key Vault"

	nodeConfigPath = "/etc/azure-node-agent/config.yaml"
	carriedDir     = "/etc/azure-node-agent/files/"

	// cloud-init's script has no set -e, and other commands may be merged in after this one.
	// An image with a read-only /usr has its programs in /opt/bin, which cloud-init's PATH may lack.
	runCommand = "PATH=$PATH:/opt/bin agent run || exit $?"

	// cloud-init writes files once per VM and syncs none, so a power cut may leave them empty for good.
	// Until a note says that they were synced, each later boot has it write them again.
	syncedNote  = "/var/lib/cloud/instance/azure-node-agent.synced"
	syncCommand = "find /etc/azure-node-agent/ ! -type l -exec sync {} + && touch " +
		syncedNote + " && sync " + syncedNote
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

// Render returns a #cloud-config that writes c to a Linux VM and runs the agent there. It
// carries along each file that c refers to and that exists on this machine. The result is nil when
// the findings hold an error.
func Render(c *config.NodeConfig) ([]byte, config.Findings) {
	s := fileSet{config: c, moved: map[string]string{}}
	s.gather()
	content, err := c.Snapshot(s.moved)
	if err != nil {
		return nil, append(s.findings, c.Errorf(nil, "%v", err))
	}
	if s.findings.Err() != nil {
		return nil, s.findings
	}
	// The config goes last: a daemon that is watching it must find the rest in place.
	s.files = append(s.files, carriedFile{nodeConfigPath, content})

	var out []byte
	for _, form := range cloudConfigForms {
		if out, err = cloudConfig(s.files, form); err != nil {
			return nil, append(s.findings, c.Errorf(nil, "%v", err))
		} else if len(out) > maxCustomData {
			continue
		}
		if !form.synced {
			s.warn(nil, "the #cloud-config has no room for the commands that keep its files through a power cut; %s", makeRoom)
		}
		return out, s.findings
	}
	return nil, append(s.findings, c.Errorf(nil,
		"the #cloud-config is %d bytes even when compressed, and Azure takes %d; %s", len(out), maxCustomData, makeRoom))
}

type cloudConfigForm struct{ compressed, synced bool }

// The first form that fits is used.
var cloudConfigForms = []cloudConfigForm{{synced: true}, {compressed: true, synced: true}, {}, {compressed: true}}

// fileSet gathers the files that go to the VM.
type fileSet struct {
	config   *config.NodeConfig
	files    []carriedFile
	moved    map[string]string
	findings config.Findings
}

type carriedFile struct {
	path    string
	content []byte
}

func (s *fileSet) gather() {
	const exposure = "puts a secret in the output; send that as custom data, never as user data, or use {keyVault: URL}"
	for _, r := range s.config.References() {
		var content []byte
		switch {
		case r.Value.Env != "":
			s.warn(r.Field, "%s will not be set when cloud-init runs the agent; use {file: PATH} or {keyVault: URL}", r.Value)
		case r.Value.File != "":
			content = s.carry(r.Field, r.Value.File)
		case r.Value.IsInline():
			content, _ = config.Resolver{}.Bytes(context.Background(), r.Value)
		}
		if r.IsSecret(string(content)) {
			s.warn(r.Field, exposure)
		}
	}
	for _, r := range s.config.PathReferences() {
		if kubeconfigSecret.Match(s.carry(r.Field, r.Value.File)) {
			s.warn(r.Field, exposure)
		}
	}
}

func (s *fileSet) warn(field config.Field, format string, args ...any) {
	s.findings = append(s.findings, s.config.Warnf(field, format, args...))
}

// carry takes a file along, once, and returns its content.
func (s *fileSet) carry(field config.Field, path string) []byte {
	content, err := plaintext.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		s.warn(field, "%s is not on this machine, so it must be on the VM", path)
	case err != nil:
		s.findings = append(s.findings, s.config.Errorf(field, "cannot read %s: %v", path, plaintext.WithoutPath(err)))
	case s.moved[path] == "":
		name := unsafeInFileName.ReplaceAllString(filepath.Base(path), "_")
		s.moved[path] = fmt.Sprintf("%s%d-%s", carriedDir, len(s.files)+1, name)
		s.files = append(s.files, carriedFile{s.moved[path], content})
	}
	return content
}

// writeFile is an item of write_files.
type writeFile struct {
	Path        string  `json:"path"`
	Permissions string  `json:"permissions"`
	Encoding    string  `json:"encoding"`
	Content     *string `json:"content"`
}

func cloudConfig(files []carriedFile, form cloudConfigForm) ([]byte, error) {
	var doc struct {
		Files     []writeFile `json:"write_files"`
		FirstBoot []string    `json:"runcmd"`
		EveryBoot []string    `json:"bootcmd"`
	}
	for _, file := range files {
		content, encoding := encodeContent(file.content, form.compressed)
		doc.Files = append(doc.Files, writeFile{file.path, "0600", encoding, &content})
	}
	if doc.FirstBoot = []string{runCommand}; form.synced {
		doc.FirstBoot, doc.EveryBoot = []string{syncCommand, runCommand}, []string{rewriteCommand}
	}
	out, err := encode.Of(doc, nil).YAML()
	return append([]byte("#cloud-config\n"), out...), err
}

// encodeContent leaves plain only what survives both Azure's tools and being made a jinja template.
func encodeContent(content []byte, compress bool) (text, encoding string) {
	switch {
	case compress:
		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		// Writing to memory cannot fail.
		_, _ = w.Write(content)
		_ = w.Close()
		return base64.StdEncoding.EncodeToString(zipped.Bytes()), "gz+b64"
	case encode.Lines.Match(content) && !jinjaMarkup.Match(content):
		return string(content), ""
	}
	return base64.StdEncoding.EncodeToString(content), "b64"
}
