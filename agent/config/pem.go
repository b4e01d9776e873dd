package config

import (
	"bytes"
	"encoding/pem"
	"errors"
	"regexp"
	"slices"
	"strings"

	"azure-node-agent/agent/plaintext"
	"azure-node-agent/agent/secret"
)

const pemBegin = "-----BEGIN "

var (
	pemBoundary = regexp.MustCompile(`-----(BEGIN|END) [A-Za-z0-9 ]+-----`)

	errNotPEM     = errors.New("not PEM or base64 of PEM; convert DER with openssl")
	errDamagedPEM = errors.New("a PEM block is cut short or damaged; copy it again from its BEGIN line to its END line")
)

// pemBlocks reads PEM or base64 of PEM, even when it is indented, folded onto one line, or has
// \n written out. It also unpacks PKCS#12 that has no password.
func pemBlocks(data []byte) ([]*pem.Block, error) {
	if archive := PKCS12(data); archive != nil {
		return unpackPKCS12(archive)
	}
	text, err := plaintext.Unpack(data)
	if err != nil {
		return nil, err
	}
	if !bytes.Contains(text, []byte(pemBegin)) {
		if text, err = plaintext.DecodeBase64(text); err == nil {
			text, err = plaintext.Unpack(text)
		}
		if err != nil || !bytes.Contains(text, []byte(pemBegin)) {
			return nil, errNotPEM
		}
	}
	spread := strings.NewReplacer(`\r`, "\n", `\n`, "\n", "\r", "\n").Replace(string(text))
	var rest []byte
	for line := range strings.Lines(pemBoundary.ReplaceAllString(spread, "\n$0\n")) {
		if line = strings.TrimSpace(line); line != "" {
			rest = append(append(rest, line...), '\n')
		}
	}
	begun, ended := bytes.Count(rest, []byte(pemBegin)), bytes.Count(rest, []byte("-----END "))
	var blocks []*pem.Block
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	isEmpty := func(b *pem.Block) bool { return len(b.Bytes) == 0 }
	// pem.Decode passes over a damaged block in silence.
	if len(blocks) == 0 || len(blocks) != begun || begun != ended || slices.ContainsFunc(blocks, isEmpty) {
		return nil, errDamagedPEM
	}
	return blocks, nil
}

func canonicalPEM(data []byte) ([]byte, error) {
	blocks, err := pemBlocks(data)
	if err != nil {
		return nil, err
	}
	var canonical []byte
	for _, block := range blocks {
		encoded := pem.EncodeToMemory(block)
		if isPrivateKey(block) {
			secret.New(string(encoded))
			if !bytes.Contains(data, []byte(pemBegin)) {
				secret.New(string(data))
			}
		}
		canonical = append(canonical, encoded...)
	}
	return canonical, nil
}

func isPrivateKey(block *pem.Block) bool { return strings.Contains(block.Type, "PRIVATE KEY") }

// HoldsPrivateKey looks for one in PEM.
func HoldsPrivateKey(content string) bool {
	if PKCS12([]byte(content)) != nil {
		return false
	}
	blocks, _ := pemBlocks([]byte(content))
	return slices.ContainsFunc(blocks, isPrivateKey) || strings.Contains(content, "PRIVATE KEY-----")
}

// onlyCertificates reports whether content is certificates with no other text around them.
func onlyCertificates(content string) bool {
	blocks, err := pemBlocks([]byte(content))
	if err != nil || slices.ContainsFunc(blocks, func(b *pem.Block) bool { return b.Type != "CERTIFICATE" }) {
		return false
	}
	if !strings.Contains(content, pemBegin) {
		decoded, _ := plaintext.DecodeBase64([]byte(content))
		content = string(decoded)
	}
	return strings.TrimSpace(certificateBlock.ReplaceAllString(content, "")) == ""
}

var certificateBlock = regexp.MustCompile(`-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----`)
