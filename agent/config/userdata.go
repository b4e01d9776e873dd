package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"net/mail"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
)

// MediaType marks a MIME part as a config. A part that starts with an apiVersion needs no mark.
const MediaType = "text/x-azure-node-agent"

const maxMIMEDepth = 4

var (
	// A Content-Type among the first lines, which must all be headers.
	mimeStart = regexp.MustCompile(`(?i)\A\s*(From .*\n)?([\w-]+:.*\n([ \t].*\n)*)*?(Content-Type|MIME-Version):`)
	// What cloud-init itself acts on.
	cloudInitStart = regexp.MustCompile(`\A\s*(#!|#cloud-|#include|#part-handler|## *template:)`)
	cloudInitType  = regexp.MustCompile(`^text/(x-shellscript|x-include|cloud-|part-handler|jinja2)`)
	scriptLine     = regexp.MustCompile(`(?m)^(#!|#cloud-)`)
	configHeader   = regexp.MustCompile(`(?m)(^["']?|\A\s*\{(?s:.*?))apiVersion["']?\s*:\s*["']?(azure-node-agent|kubeadm\.k8s\.io)\\?/`)
)

// UserData returns the configs in a VM's user data: plain, gzipped, or parts of a MIME document.
// Load warns about secrets in them.
func UserData(data []byte) ([]Source, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, fault.New(fault.Usage, "the VM has no user data").Fix("set userData on the VM or scale set; custom data is not served by IMDS")
	}
	parts, err := Source{Name: "user data", Data: data, exposed: true}.parts()
	if err != nil {
		return nil, fault.New(fault.Usage, "user data: %w", err).Fix("check it before deployment with `agent config validate --config FILE`")
	}
	return parts, nil
}

// parts returns the configs in a MIME document, or else the source itself.
func (s Source) parts() ([]Source, error) {
	if s.built != nil {
		return []Source{s}, nil
	}
	data, err := plaintext.Expand(s.Data)
	if err != nil {
		return nil, err
	}
	if start := mimeStart.FindSubmatch(data); start != nil {
		// The envelope line that Python's email package writes is not a header.
		return s.mimeParts(bytes.TrimPrefix(bytes.TrimLeft(data, " \t\r\n"), start[1]))
	}
	if cloudInitStart.Match(data) && (bytes.HasPrefix(data, []byte("#!")) || !configHeader.Match(data)) {
		return nil, errors.New("is a script or #cloud-config, not a config; to send both, make them parts of a MIME document")
	}
	return []Source{s}, nil
}

func (s Source) mimeParts(data []byte) ([]Source, error) {
	r := mimeReader{whole: s, budget: plaintext.MaxSize}
	if err := r.entity(data, nil, true); err != nil {
		return nil, fmt.Errorf("read as a MIME document: %w", err)
	}
	if len(r.found) == 0 {
		message := "read as a MIME document: no part has Content-Type: " + MediaType + " or apiVersion: " + APIVersion
		for _, note := range r.notes {
			message += "; " + note.Message
		}
		return nil, errors.New(message)
	}
	r.found[0].notes = r.notes
	return r.found, nil
}

// mimeReader gathers the configs in a MIME document.
type mimeReader struct {
	whole  Source
	budget int
	found  []Source
	notes  Findings
}

// entity reads the document, or the part with the given numbers.
func (r *mimeReader) entity(raw []byte, numbers []string, complete bool) error {
	label := "part " + strings.Join(numbers, ".")
	if numbers == nil {
		label = "the document"
	}
	body, isConfig, err := r.open(raw, numbers, complete)
	switch {
	case err == nil && isConfig:
		part := Source{Name: r.whole.Name, Dir: r.whole.Dir, Data: body, exposed: true}
		if numbers != nil {
			part.Name += " (" + label + ")"
		}
		r.found = append(r.found, part)
	case err == nil:
	case errors.As(err, new(partError)):
		return err
	case isConfig || numbers == nil || errors.Is(err, plaintext.ErrTooLarge):
		return partError{fmt.Errorf("%s is malformed: %w", label, err)}
	default:
		r.notes = append(r.notes, Finding{
			Severity: SeverityWarning, File: r.whole.Name, Message: fmt.Sprintf("MIME %s is malformed and was skipped: %v", label, err),
		})
	}
	return nil
}

// partError already names its part.
type partError struct{ error }

// open returns an entity's content and whether it is a config. With an error, that is a best guess.
func (r *mimeReader) open(raw []byte, numbers []string, complete bool) (body []byte, isConfig bool, err error) {
	looksLikeConfig := bytes.Contains(raw, []byte(MediaType)) || configHeader.Match(raw) && !scriptLine.Match(raw)
	message, err := mail.ReadMessage(bytes.NewReader(raw))
	if err != nil || hasConfigKey(message.Header) {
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
	if body, err = plaintext.Expand(body); err != nil {
		return nil, looksLikeConfig, err
	}
	if r.budget -= len(body); r.budget < 0 {
		return nil, false, fmt.Errorf("with the parts before it, %w", plaintext.ErrTooLarge)
	}
	isConfig = mediaType == MediaType || configHeader.Match(body) && !cloudInitStart.Match(body)
	if isConfig && !complete {
		return nil, true, errors.New("no boundary line follows it, so it may be cut short")
	}
	return body, isConfig, nil
}

// hasConfigKey reports whether the first lines of a config were taken for headers.
func hasConfigKey(header mail.Header) bool {
	for name := range header {
		for _, m := range membersOf(reflect.TypeFor[NodeConfig]()) {
			if strings.EqualFold(name, m.name) {
				return true
			}
		}
	}
	return false
}

func transferDecode(message *mail.Message) ([]byte, error) {
	encoding := strings.ToLower(message.Header.Get("Content-Transfer-Encoding"))
	if encoding == "quoted-printable" {
		message.Body = quotedprintable.NewReader(message.Body)
	}
	body, err := io.ReadAll(message.Body)
	if err == nil && encoding == "base64" {
		body, err = decodeBase64(body)
	}
	if err != nil {
		return nil, errors.New("its content is not valid " + encoding)
	}
	return body, nil
}

// multipart splits the body itself, because mime/multipart cannot go on after a malformed part.
func (r *mimeReader) multipart(body []byte, boundary string, numbers []string) error {
	if boundary == "" {
		return errors.New("its Content-Type has no boundary")
	}
	if len(numbers) >= maxMIMEDepth {
		return errors.New("its parts are nested too deeply")
	}
	count, start, offset := 0, -1, 0
	read := func(end int, complete bool) error {
		if start < 0 || len(bytes.TrimSpace(body[start:end])) == 0 {
			return nil
		}
		count++
		raw := body[start:end]
		if bytes.Contains(raw, plaintext.GzipMagic) {
			// The line break belongs to the boundary. Text keeps it, so that a final | block does.
			raw = bytes.TrimSuffix(bytes.TrimSuffix(raw, []byte("\n")), []byte("\r"))
		}
		return r.entity(raw, slices.Concat(numbers, []string{strconv.Itoa(count)}), complete)
	}
	for line := range bytes.Lines(body) {
		rest, isBoundary := bytes.CutPrefix(bytes.TrimRight(line, " \t\r\n"), []byte("--"+boundary))
		if isLast := string(rest) == "--"; isBoundary && (len(rest) == 0 || isLast) {
			if err := read(offset, true); err != nil || isLast {
				return err
			}
			start = offset + len(line)
		}
		offset += len(line)
	}
	if start < 0 {
		return errors.New("no line matches the boundary in its Content-Type")
	}
	return read(len(body), false)
}
