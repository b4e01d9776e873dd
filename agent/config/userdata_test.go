package config

import (
	"encoding/base64"
	"strings"
	"testing"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/test/must"
)

func multipartOf(parts ...string) string {
	return "Content-Type: multipart/mixed; boundary=\"==B==\"\nMIME-Version: 1.0\n\n--==B==\n" + strings.Join(parts, "\n--==B==\n") + "\n--==B==--\n"
}

func base64Part(mediaType, content string) string {
	return "Content-Type: " + mediaType + "\nContent-Transfer-Encoding: base64\n\n" + base64.StdEncoding.EncodeToString([]byte(content))
}

const (
	scriptPart = "Content-Type: text/x-shellscript\n\n#!/bin/sh\ncat >other.yaml <<END\n" + header + "role: wrong\nEND\n"
	brokenPart = "Content-Type: text/x-shellscript\n#!/bin/sh\necho hello\n"
	configPart = "Content-Type: text/plain\n\n" + base
)

var userDataForms = map[string]string{
	"plain":            base,
	"gzip":             gzipped(base),
	"MIME":             multipartOf(scriptPart, configPart, "Content-Type: text/cloud-config\n\nruncmd: [a]"),
	"gzipped MIME":     gzipped(multipartOf(configPart)),
	"CRLF and BOM":     "\ufeff" + strings.ReplaceAll(multipartOf(scriptPart, configPart), "\n", "\r\n"),
	"envelope line":    "From nobody Thu Jan  1 00:00:00 1970\n" + multipartOf(configPart),
	"untyped script":   multipartOf(strings.Replace(scriptPart, "x-shellscript", "plain", 1), configPart),
	"no headers":       multipartOf("\n" + base),
	"base64":           multipartOf(base64Part("text/yaml", base)),
	"gzipped part":     multipartOf(base64Part("application/x-gzip", gzipped(base))),
	"binary part":      multipartOf("Content-Type: application/gzip\n\n" + gzipped(base)),
	"quoted-printable": multipartOf("Content-Transfer-Encoding: quoted-printable\n\n" + strings.Replace(base, "Node", "=4Eo=\nde", 1)),
	"JSON part":        multipartOf(base64Part("application/json", `{"kind": "NodeConfig", "apiVersion": "azure-node-agent/v1"}`), base64Part(MediaType, strings.TrimPrefix(base, header))),
	"nested":           strings.ReplaceAll(multipartOf("INNER"), "==B==", "outer"),
	"one entity":       "MIME-Version: 1.0\n" + base64Part(MediaType, base),
	"unclosed":         strings.Replace(multipartOf(configPart), "==--", "==", 1),
}

func TestUserDataForms(t *testing.T) {
	for name, data := range userDataForms {
		t.Run(name, func(t *testing.T) {
			data = strings.Replace(data, "INNER", multipartOf(scriptPart, configPart), 1)
			got, found := Load(must.Value(UserData([]byte(data)))...)
			assertFindings(t, found)
			assertEqual(t, mustLoad(t, base), got)
			assertEqual(t, got, mustLoad(t, data))
		})
	}
}

func TestUnrelatedBrokenPartOnlyWarns(t *testing.T) {
	data := multipartOf(brokenPart, configPart+"role: boss", base64Part("application/gzip", gzipped("x")[:12]))
	_, found := Load(must.Value(UserData([]byte(data)))...)
	assertFindings(t, found,
		"warning: user data: MIME part 1 is malformed and was skipped: its headers must be followed by a blank line",
		"warning: user data: MIME part 3 is malformed and was skipped: cannot decompress",
		"error: user data (part 2):5: role:")
}

func TestBadUserData(t *testing.T) {
	big := base64Part("application/gzip", gzipped(strings.Repeat("#", plaintext.MaxSize/2)))
	for want, data := range map[string]string{
		"the VM has no user data":             "\n",
		"is a script or #cloud-config":        "#cloud-config\nruncmd: [agent run]",
		"no part has Content-Type":            multipartOf(scriptPart),
		"; MIME part 1 is malformed":          multipartOf(brokenPart),
		"part 2 is malformed: its headers":    multipartOf(scriptPart, "Content-Type: text/plain\n"+base),
		"part 3 is malformed: its headers":    multipartOf(scriptPart, configPart, "Content-Type: "+MediaType+"\nrole: worker\n\nnode: {}"),
		"its content is not valid base64":     multipartOf(base64Part(MediaType, base) + "!"),
		"may be cut short":                    strings.TrimSuffix(multipartOf(configPart), "--==B==--\n"),
		"has no boundary":                     "Content-Type: multipart/mixed\n\n" + base,
		"no line matches the boundary":        "Content-Type: multipart/mixed; boundary=x\n\n" + base,
		"with the parts before it, larger":    multipartOf(big, big, configPart),
		"cannot decompress gzip data: larger": gzipped(strings.Repeat("#", plaintext.MaxSize+1)),
	} {
		t.Run(want, func(t *testing.T) {
			_, err := UserData([]byte(data))
			assertError(t, err, want)
			assertEqual(t, fault.Usage, fault.CodeOf(err))
		})
	}
}

func TestSecretsInUserDataWarn(t *testing.T) {
	data := header + tokenDiscovery + "proxy: {http: 'http://a:1'}\ncloudProvider: {config: {tenantId: a, aadClientSecret: msi}}"
	_, found := Load(must.Value(UserData([]byte(data)))...)
	assertFindings(t, found, "warning: user data:6: discovery.bootstrapToken.token: is a secret in user data")
	_, found = load(multipartOf("\n" + data))
	assertFindings(t, found, "warning: 0.yaml (part 1):6: discovery.bootstrapToken.token: is a secret in user data")
	_, found = load(data)
	assertFindings(t, found)
}
