package userdata_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/config/userdata"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/test/configtest"
	"azure-node-agent/test/must"
)

func multipartOf(parts ...string) string {
	return "Content-Type: multipart/mixed; boundary=\"==B==\"\nMIME-Version: 1.0\n\n--==B==\n" +
		strings.Join(parts, "\n--==B==\n") + "\n--==B==--\n"
}

func base64Part(contentType, content string) string {
	return "Content-Type: " + contentType + "\nContent-Transfer-Encoding: base64\n\n" +
		base64.StdEncoding.EncodeToString([]byte(content))
}

const (
	mediaType  = "text/x-azure-node-agent"
	scriptPart = "Content-Type: text/x-shellscript\n\n#!/bin/sh\ncat >other.yaml <<END\n" + configtest.Header +
		"role: wrong\nEND\n"
	brokenPart = "Content-Type: text/x-shellscript\n#!/bin/sh\necho hello\n"
	configPart = "Content-Type: text/plain\n\n" + configtest.Base
)

var userDataForms = map[string]string{
	"plain":          configtest.Base,
	"gzip":           configtest.Gzipped(configtest.Base),
	"MIME":           multipartOf(scriptPart, configPart, "Content-Type: text/cloud-config\n\nruncmd: [a]"),
	"gzipped MIME":   configtest.Gzipped(multipartOf(configPart)),
	"CRLF and BOM":   "\ufeff" + strings.ReplaceAll(multipartOf(scriptPart, configPart), "\n", "\r\n"),
	"envelope line":  "From nobody Thu Jan  1 00:00:00 1970\n" + multipartOf(configPart),
	"untyped script": multipartOf(strings.Replace(scriptPart, "x-shellscript", "plain", 1), configPart),
	"no headers":     multipartOf("\n" + configtest.Base),
	"base64":         multipartOf(base64Part("text/yaml", configtest.Base)),
	"gzipped part":   multipartOf(base64Part("application/x-gzip", configtest.Gzipped(configtest.Base))),
	"binary part":    multipartOf("Content-Type: application/gzip\n\n" + configtest.Gzipped(configtest.Base)),
	"quoted-printable": multipartOf("Content-Transfer-Encoding: quoted-printable\n\n" +
		strings.Replace(configtest.Base, "Node", "=4Eo=\nde", 1)),
	"JSON part": multipartOf(base64Part("application/json", `{"kind": "NodeConfig", "apiVersion": `+
		`"azure-node-agent/v1"}`), base64Part(mediaType, strings.TrimPrefix(configtest.Base, configtest.Header))),
	"nested":             strings.ReplaceAll(multipartOf("INNER"), "==B==", "outer"),
	"one entity":         "MIME-Version: 1.0\n" + base64Part(mediaType, configtest.Base),
	"mixed line endings": strings.Replace(multipartOf(scriptPart, configPart), "--==B==\n", "--==B== \r\n", 1),
	"unclosed":           strings.Replace(multipartOf(configPart), "==--", "==", 1),
}

func TestUserDataForms(t *testing.T) {
	for name, data := range userDataForms {
		t.Run(name, func(t *testing.T) {
			data = strings.Replace(data, "INNER", multipartOf(scriptPart, configPart), 1)
			got, found := decode.Load(must.Value(userdata.Sources([]byte(data)))...)
			configtest.Findings(t, found)
			configtest.Equal(t, configtest.MustLoad(t, configtest.Base), got)
			configtest.Equal(t, got, configtest.MustLoad(t, data))
		})
	}
}

func TestAKubeletConfigurationNeedsNoType(t *testing.T) {
	const kubelet = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 7\n"
	configtest.Equal(t, configtest.MustLoad(t, configtest.Base+"kubelet: {config: {maxPods: 7}}"),
		configtest.MustLoad(t, multipartOf(configPart, "Content-Type: text/plain\n\n"+kubelet)))
}

func TestUnrelatedBrokenPartOnlyWarns(t *testing.T) {
	data := multipartOf(brokenPart, configPart+"role: boss", base64Part("application/gzip", configtest.Gzipped("x")[:12]))
	_, found := decode.Load(must.Value(userdata.Sources([]byte(data)))...)
	configtest.Findings(t, found,
		"warning: user data: MIME part 1 is malformed and was skipped: its headers must be followed by a blank line",
		"warning: user data: MIME part 3 is malformed and was skipped: cannot decompress",
		"error: user data (part 2):5: role:")
}

func TestBadUserData(t *testing.T) {
	big := base64Part("application/gzip", configtest.Gzipped(strings.Repeat("#", plaintext.MaxSize/2)))
	for _, test := range [][2]string{
		{"the VM has no user data", "\n"},
		{"is a script or #cloud-config", "#cloud-config\nruncmd: [agent run]"},
		{"no part has Content-Type", multipartOf(scriptPart)},
		{"; MIME part 1 is malformed", multipartOf(brokenPart)},
		{"part 2 is malformed: its headers", multipartOf(scriptPart, "Content-Type: text/plain\n"+configtest.Base)},
		{"part 3 is malformed: its headers",
			multipartOf(scriptPart, configPart, "Content-Type: "+mediaType+"\nrole: worker\n\nnode: {}")},
		{"its content is not valid base64", multipartOf(base64Part(mediaType, configtest.Base) + "!")},
		{"may be cut short", strings.TrimSuffix(multipartOf(configPart), "--==B==--\n")},
		{"has no boundary", "Content-Type: multipart/mixed\n\n" + configtest.Base},
		{"no line matches the boundary", "Content-Type: multipart/mixed; boundary=x\n\n" + configtest.Base},
		{"with the parts before it, larger", multipartOf(big, big, configPart)},
		{"cannot decompress gzip data: larger", configtest.Gzipped(strings.Repeat("#", plaintext.MaxSize+1))},
	} {
		want, data := test[0], test[1]
		t.Run(want, func(t *testing.T) {
			_, err := userdata.Sources([]byte(data))
			configtest.ErrorHas(t, err, want)
			configtest.Equal(t, fault.Usage, fault.CodeOf(err))
		})
	}
}

func TestSecretsInUserDataWarn(t *testing.T) {
	data := configtest.Header + configtest.TokenDiscovery +
		"proxy: {http: 'http://a:1'}\ncloudProvider: {config: {tenantId: a, aadClientSecret: msi}}"
	_, found := decode.Load(must.Value(userdata.Sources([]byte(data)))...)
	configtest.Findings(t, found, "warning: user data:6: discovery.bootstrapToken.token: is a secret in user data")
	_, found = configtest.Load(multipartOf("\n" + data))
	configtest.Findings(t, found, "warning: 0.yaml (part 1):6: discovery.bootstrapToken.token: is a secret in user data")
	_, found = configtest.Load(data)
	configtest.Findings(t, found)
}

func FuzzUserData(f *testing.F) {
	for _, seed := range userDataForms {
		f.Add([]byte(seed))
		// A part that is a MIME document itself.
		f.Add([]byte("Content-Type: text/x-azure-node-agent\n\n" + seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		sources, err := userdata.Sources(data)
		if err != nil {
			configtest.Equal(t, fault.Usage, fault.CodeOf(err))
			return
		}
		configtest.CheckLoad(t, sources...)
		// What `config validate` says of the file before deployment is what the VM will find.
		configtest.Equal(t, configtest.Outcome(decode.Load(decode.Source{Name: "user data", Data: data})),
			configtest.Outcome(decode.Load(sources...)))
	})
}
