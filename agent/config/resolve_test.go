package config

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/agent/secret"
	"azure-node-agent/test/must"
)

// serving resolves every reference to content.
func serving(content string) Resolver {
	return Resolver{
		ReadFile:  func(string) ([]byte, error) { return []byte(content), nil },
		LookupEnv: func(string) (string, bool) { return content, true },
		KeyVault:  func(context.Context, string) (string, error) { return content, nil },
	}
}

func TestSecretKeepsAllButAFilesLastLineEnding(t *testing.T) {
	for saved, want := range map[string]string{
		"a b": "a b", " a \n": " a ", "a\r\n": "a", "a\n\n": "a\n", "a\r": "a\r", "a\r\nb\r\n": "a\r\nb",
		"\ufeffa\n": "a", utf16(unicode.LittleEndian, "ä\r\n"): "ä",
	} {
		assertEqual(t, want, must.Value(serving(saved).Secret(t.Context(), Value{File: "/f"})).Reveal())
	}
	for _, v := range []Value{{Env: "E"}, {KeyVault: "https://v/secrets/s"}, Literal(" a\n")} {
		assertEqual(t, " a\n", must.Value(serving(" a\n").Secret(t.Context(), v)).Reveal())
	}
}

func TestResolverErrorsNameTheSource(t *testing.T) {
	dir := t.TempDir()
	empty := writeFile(t, dir, "empty", "\n")
	t.Setenv("CONFIG_TEST_EMPTY", "")
	for want, v := range map[string]Value{
		"file " + empty + " is empty":                       {File: empty},
		"cannot read file " + dir:                           {File: dir},
		"limit of 4 MiB":                                    {File: writeFile(t, dir, "big", strings.Repeat("x", plaintext.MaxSize+1))},
		"environment variable CONFIG_TEST_UNSET is not set": {Env: "CONFIG_TEST_UNSET"},
		"environment variable CONFIG_TEST_EMPTY is empty":   {Env: "CONFIG_TEST_EMPTY"},
		"Key Vault secret https://v/secrets/s cannot be":    {KeyVault: "https://v/secrets/s"},
		"no value is set":                                   {},
	} {
		_, secretErr := Resolver{}.Secret(t.Context(), v)
		_, pemErr := Resolver{}.PEM(t.Context(), v)
		for _, err := range []error{secretErr, pemErr} {
			assertError(t, err, want)
			assertEqual(t, fault.Usage, fault.CodeOf(err))
		}
	}
	if _, err := (Resolver{}).Bytes(t.Context(), Value{File: empty + ".missing"}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
}

func TestPEMHoweverItWasSaved(t *testing.T) {
	bundle := randomPEM("CERTIFICATE") + randomPEM("CERTIFICATE") + randomPEM("EC PRIVATE KEY")
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	crlf := strings.ReplaceAll(bundle, "\n", "\r\n")
	for name, saved := range map[string]string{
		"clean":            bundle,
		"CRLF":             crlf,
		"BOM":              "\ufeff" + bundle,
		"UTF-16":           utf16(unicode.LittleEndian, crlf),
		"indented":         "  " + strings.ReplaceAll(bundle, "\n", " \n\t"),
		"folded":           strings.ReplaceAll(bundle, "\n", " "),
		"one line":         strings.ReplaceAll(bundle, "\n", ""),
		"escaped":          strings.ReplaceAll(bundle, "\n", `\n`),
		"openssl comments": "Bag Attributes\n    friendlyName: Z\xfcrich\n" + bundle + "# end",
		"base64":           encode(bundle) + "\n",
		"base64 of CRLF":   encode("\ufeff" + crlf),
		"wrapped base64":   encode(bundle)[:76] + "\r\n " + strings.TrimRight(encode(bundle)[76:], "="),
	} {
		t.Run(name, func(t *testing.T) {
			assertEqual(t, bundle, string(must.Value(serving(saved).PEM(t.Context(), Value{File: "/f"}))))
		})
	}
}

func TestPEMConcealsOnlyKeys(t *testing.T) {
	cert, key := randomPEM("CERTIFICATE"), randomPEM("RSA PRIVATE KEY")
	must.Value(Resolver{}.PEM(t.Context(), Literal(cert+key)))
	assertEqual(t, cert+secret.Mask, secret.Redact(cert+key))

	must.Value(Resolver{}.Bytes(t.Context(), Literal("ordinary file content")))
	assertEqual(t, "ordinary file content", secret.Redact("ordinary file content"))
}

func TestDamagedPEMIsRefusedUnquoted(t *testing.T) {
	good, key := randomPEM("CERTIFICATE"), randomPEM("PRIVATE KEY")
	line := strings.Split(key, "\n")[1]
	for _, saved := range []string{line, good + key[:150], key[40:] + good, good + strings.Replace(key, line, line+"!", 1), "\x30\x82"} {
		_, err := serving(saved).PEM(t.Context(), Value{File: "/f"})
		assertError(t, err, "file /f: ")
		if strings.Contains(fmt.Sprint(err), line[:16]) {
			t.Errorf("the error quotes the key: %v", err)
		}
	}
}

func TestReferences(t *testing.T) {
	var got []string
	for _, r := range mustLoad(t, full, "trustedCAs: [{env: A}]\nproxy: {http: 'http://a'}").References() {
		got = append(got, fmt.Sprintf("%s: %s", r.Field, r.Value))
	}
	assertEqual(t, []string{
		"cluster.ca: file " + inDir("ca.crt"),
		"credentials.clientCert: file /certs/client.crt",
		"credentials.clientKey: Key Vault secret https://example.vault.azure.net/secrets/kubelet-key",
		"cloudProvider.config.aadClientSecret: environment variable CLIENT_SECRET",
		"proxy.http: the inline value",
		"trustedCAs[0]: environment variable A",
	}, got)
}
