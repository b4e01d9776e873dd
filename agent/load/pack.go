package load

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/secret"
)

// maxUserData is Azure's limit. Its documents leave open whether that is before or after base64, so it is held after.
const maxUserData = 64 << 10

// Packed is a config as user data.
type Packed struct {
	// Revision is what a node reports once it has applied the document.
	Revision string
	document []byte
}

// Pack makes a valid config into user data that needs nothing of this machine, and that a daemon takes at boot.
func Pack(cfg *config.NodeConfig, node host.Layout) (Packed, config.Findings) {
	p := packer{NodeConfig: *cfg, node: node}
	p.Files, p.Daemon.ProvisionAtBoot = slices.Clone(cfg.Files), true
	p.refuseSecrets(cfg)
	document := p.withFilesInlined()
	if p.findings.Err() != nil {
		return Packed{}, p.findings
	}
	// Some of Azure's tools take their input for Latin-1. Such characters are all inside double quotes here.
	text := nonASCII.ReplaceAllStringFunc(document, func(run string) string {
		return strings.Trim(strconv.QuoteToASCII(run), `"`)
	})
	// The revision comes from reading the document as a node does.
	read, findings := decode.Load(decode.Source{Name: "the user data", Data: []byte(text)})
	if p.findings = append(p.findings, findings.Errors()...); p.findings.Err() == nil {
		p.refuseSecrets(read)
	}
	if p.findings.Err() != nil {
		return Packed{}, p.findings
	}
	revision, _ := split(read)
	header := fmt.Sprintf("# Revision %s, from `agent config user-data`.\n", revision.Name)
	return Packed{Revision: revision.Name, document: []byte(header + text)}, p.findings
}

var nonASCII = regexp.MustCompile(`[^\x00-\x7f]+`)

// Text is for tools that do the encoding themselves.
func (p Packed) Text() (string, error) {
	size := base64.StdEncoding.EncodedLen(len(p.document))
	if size <= maxUserData {
		return string(p.document), nil
	}
	if _, err := p.Base64(); err != nil {
		return "", err
	}
	return "", fault.New(fault.Usage, "the user data is %d bytes as base64, and Azure takes %d", size, maxUserData).
		Fix("add --base64, which compresses it to fit")
}

// Base64 is the form that Azure's API takes. It is compressed only if it must be.
func (p Packed) Base64() (string, error) {
	if encoded := base64.StdEncoding.EncodeToString(p.document); len(encoded) <= maxUserData {
		return encoded, nil
	}
	var zipped bytes.Buffer
	// The level is valid, and writing to memory cannot fail.
	w, _ := gzip.NewWriterLevel(&zipped, gzip.BestCompression)
	_, _ = w.Write(p.document)
	_ = w.Close()
	encoded := base64.StdEncoding.EncodeToString(zipped.Bytes())
	if len(encoded) > maxUserData {
		return "", fault.New(fault.Usage, "the user data is %d bytes as base64 even when compressed, and Azure takes %d",
			len(encoded), maxUserData).Fix("put large files in the image or in Key Vault")
	}
	return encoded, nil
}

// packer is the config that is being packed.
type packer struct {
	config.NodeConfig
	node     host.Layout
	findings config.Findings
}

func (p *packer) fail(field config.Field, format string, args ...any) {
	p.findings = append(p.findings, p.Errorf(field, format, args...))
}

func (p *packer) warn(field config.Field, format string, args ...any) {
	p.findings = append(p.findings, p.Warnf(field, format, args...))
}

const (
	exposed     = "any process on the VM can read user data"
	toKeyVault  = "is a secret, and " + exposed + "; use {keyVault: URL}"
	toElsewhere = "holds a secret, and " + exposed + "; remove it, or send the config with `agent config cloud-init`"
)

// refuseSecrets goes by what a revision leaves out, less what is left out only as a precaution,
// and by the look of the rest.
func (p *packer) refuseSecrets(cfg *config.NodeConfig) {
	values, withheld := map[string]config.Reference{}, map[string]bool{}
	for _, reference := range cfg.References() {
		values[reference.Field.String()] = reference
	}
	_, gaps := split(cfg)
	for _, gap := range gaps {
		withheld[gap.field.String()] = gap.field[0] != "cloudProvider" || useOf(gap.field) == forCloud
	}
	for field, n := range settings(cfg.Revealed(nil).Root) {
		reference, isValue := values[field.String()]
		looksSecret := secret.ShapeIn([]byte(n.Value)) != "" || config.PKCS12([]byte(n.Value)) != nil
		isRegistryLogin := field[0] == "containerd" && field[len(field)-1] == "auth" && n.Value != ""
		isNamedSecret := len(field) > 2 && field[0] == "hooks" && field[len(field)-2] == "env" && n.Value != "" &&
			passedSecret.MatchString(field[len(field)-1])
		switch _, inValue := values[field[:len(field)-1].String()]; {
		case inValue:
		case isValue && (looksSecret || reference.IsSecret(n.Value)):
			p.fail(field, toKeyVault)
		case !isValue && (looksSecret || isRegistryLogin || isNamedSecret || withheld[field.String()]):
			p.fail(field, toElsewhere)
		}
	}
}
