// Package userdata finds the configs in a VM's user data, which may be a MIME document.
package userdata

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net/mail"
	"net/textproto"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/internal/document"
	"azure-node-agent/agent/config/internal/shape"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
)

// configType marks a MIME part as a config. A part that starts with an apiVersion needs no mark.
const configType = "text/x-azure-node-agent"

const maxMIMEDepth = 4

var (
	// A Content-Type among the first lines, which must all be headers.
	mimeStart = regexp.MustCompile(`(?i)\A\s*(From .*\n)?([\w-]+:.*\n([ \t].*\n)*)*?(Content-Type|MIME-Version):`)
	// What cloud-init itself acts on.
	cloudInitStart = regexp.MustCompile(`\A\s*(#!|#cloud-|#include|#part-handler|## *template:)`)
	cloudInitType  = regexp.MustCompile(`^text/(x-shellscript|x-include|cloud-|part-handler|jinja2)`)
	scriptLine     = regexp.MustCompile(`(?m)^(#!|#cloud-)`)
	configHeader   = regexp.MustCompile(
		`(?m)(^["']?|\A\s*\{(?s:.*?))apiVersion["']?\s*:\s*["']?(azure-node-agent|(kubeadm|kubelet\.config)\.k8s\.io)\\?/`)
)

// Sources returns the configs in a VM's user data: plain, gzipped, or parts of a MIME document.
// Load warns about secrets in them.
func Sources(data []byte) ([]document.Source, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, fault.New(fault.Usage, "the VM has no user data").
			Fix("set userData on the VM or scale set; custom data is not served by IMDS")
	}
	parts, err := Parts(document.Source{Name: "user data", Data: data, Exposed: true})
	if err != nil {
		return nil, fault.New(fault.Usage, "user data: %w", err).
			Fix("check it before deployment with `agent config validate --config FILE`")
	}
	return parts, nil
}

// Parts returns the configs in a MIME document, or else the source itself.
func Parts(s document.Source) ([]document.Source, error) {
	if s.IsPart {
		return []document.Source{s}, nil
	}
	data, err := plaintext.Unpack(s.Data)
	if err != nil {
		return nil, err
	}
	if start := mimeStart.FindSubmatch(data); start != nil {
		// The envelope line that Python's email package writes is not a header.
		return mimeParts(s, bytes.TrimPrefix(bytes.TrimLeft(data, " \t\r\n"), start[1]))
	}
	if cloudInitStart.Match(data) && (bytes.HasPrefix(data, []byte("#!")) || !configHeader.Match(data)) {
		return nil, errors.New("is a script or #cloud-config, not a config; to send both, make them parts of a MIME document")
	}
	return []document.Source{s}, nil
}

func mimeParts(s document.Source, data []byte) ([]document.Source, error) {
	r := mimeReader{whole: s, budget: plaintext.MaxSize}
	if r.entity(data, nil, true); r.err != nil {
		return nil, fmt.Errorf("read as a MIME document: %w", r.err)
	}
	if len(r.found) == 0 {
		message := "read as a MIME document: no part has Content-Type: " + configType + " or apiVersion: " + config.APIVersion
		for _, note := range r.notes {
			message += "; " + note.Message
		}
		return nil, errors.New(message)
	}
	r.found[0].Notes = r.notes
	return r.found, nil
}

// mimeReader gathers the configs in a MIME document.
type mimeReader struct {
	whole  document.Source
	budget int
	found  []document.Source
	notes  config.Findings
	// err ends the reading, and names its part.
	err error
}

// entity reads the document, or the part with the given numbers.
func (r *mimeReader) entity(raw []byte, numbers []string, complete bool) {
	label := "part " + strings.Join(numbers, ".")
	if numbers == nil {
		label = "the document"
	}
	body, isConfig, err := r.open(raw, numbers, complete)
	switch {
	case err == nil && isConfig:
		part := document.Source{Name: r.whole.Name, Dir: r.whole.Dir, Data: body, Exposed: true, IsPart: true}
		if numbers != nil {
			part.Name += " (" + label + ")"
		}
		r.found = append(r.found, part)
	case err == nil:
	case isConfig || numbers == nil || errors.Is(err, plaintext.ErrTooLarge):
		r.err = fmt.Errorf("%s is malformed: %w", label, err)
	default:
		r.notes = append(r.notes, config.Finding{
			Severity: config.SeverityWarning, File: r.whole.Name,
			Message: fmt.Sprintf("MIME %s is malformed and was skipped: %v", label, err),
		})
	}
}

// open returns an entity's content and whether it is a config. With an error, that is a best guess.
func (r *mimeReader) open(raw []byte, numbers []string, complete bool) (body []byte, isConfig bool, err error) {
	looksLikeConfig := bytes.Contains(raw, []byte(configType)) || configHeader.Match(raw) && !scriptLine.Match(raw)
	message, err := mail.ReadMessage(bytes.NewReader(raw))
	// Without the blank line, the first lines of a config are taken for headers.
	isHeader := func(name string) bool { return message.Header[textproto.CanonicalMIMEHeaderKey(name)] != nil }
	if err != nil || slices.ContainsFunc(shape.Names(reflect.TypeFor[config.NodeConfig]()), isHeader) {
		// The parser's own error would quote the line.
		return nil, looksLikeConfig, errors.New("its headers must be followed by a blank line")
	}
	mediaType, params, _ := mime.ParseMediaType(message.Header.Get("Content-Type"))
	if cloudInitType.MatchString(mediaType) {
		return nil, false, nil
	}
	if body, err = transferDecode(message); err != nil {
		return nil, looksLikeConfig, err
	}
	if strings.HasPrefix(mediaType, "multipart/") {
		return nil, false, r.multipart(body, params["boundary"], numbers)
	}
	if body, err = plaintext.Unpack(body); err != nil {
		return nil, looksLikeConfig, err
	}
	if r.budget -= len(body); r.budget < 0 {
		return nil, false, fmt.Errorf("with the parts before it, %w", plaintext.ErrTooLarge)
	}
	isConfig = mediaType == configType || configHeader.Match(body) && !cloudInitStart.Match(body)
	if isConfig && !complete {
		return nil, true, errors.New("no boundary line follows it, so it may be cut short")
	}
	return body, isConfig, nil
}

func transferDecode(message *mail.Message) ([]byte, error) {
	encoding := strings.ToLower(message.Header.Get("Content-Transfer-Encoding"))
	if encoding == "quoted-printable" {
		message.Body = quotedprintable.NewReader(message.Body)
	}
	body, err := io.ReadAll(message.Body)
	if err == nil && encoding == "base64" {
		body, err = plaintext.DecodeBase64(body)
	}
	if err != nil {
		return nil, errors.New("its content is not valid " + encoding)
	}
	return body, nil
}

func (r *mimeReader) multipart(body []byte, boundary string, numbers []string) error {
	boundaryLine, err := regexp.Compile(`(?m)^(--` + regexp.QuoteMeta(boundary) + `(--)?)[ \t\r]*$`)
	switch {
	case boundary == "" || err != nil:
		return errors.New("its Content-Type has no boundary")
	case len(numbers) >= maxMIMEDepth:
		return errors.New("its parts are nested too deeply")
	case !boundaryLine.Match(body):
		return errors.New("no line matches the boundary in its Content-Type")
	}
	// The library gives up at a malformed header. A blank line after each boundary leaves headers to open.
	parts := multipart.NewReader(bytes.NewReader(boundaryLine.ReplaceAll(body, []byte("$1\n"))), boundary)
	for count := 0; r.err == nil; {
		part, err := parts.NextRawPart()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return errors.New("a boundary line has more text after it, or a line before the first is too long")
		}
		raw, cutShort := io.ReadAll(part)
		if len(bytes.TrimSpace(raw)) == 0 {
			continue
		}
		// The last line break belongs to the boundary. Text keeps it, so that a final | block does.
		if raw = bytes.TrimSuffix(raw, []byte("\r")); utf8.Valid(raw) {
			raw = append(raw, '\n')
		}
		count++
		r.entity(raw, slices.Concat(numbers, []string{strconv.Itoa(count)}), cutShort == nil)
	}
	return nil
}
