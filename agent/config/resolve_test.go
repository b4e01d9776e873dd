package config_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/agent/secret"
	"azure-node-agent/test/configtest"
	"azure-node-agent/test/must"
)

// serving resolves every file and Key Vault secret to content.
func serving(content string) config.Resolver {
	return config.Resolver{
		ReadFile: func(string) ([]byte, error) { return []byte(content), nil },
		KeyVault: func(context.Context, string) (string, error) { return content, nil },
	}
}

func TestSecretKeepsAllButAFilesLastLineEnding(t *testing.T) {
	for saved, want := range map[string]string{
		"a b": "a b", " a \n": " a ", "a\r\n": "a", "a\n\n": "a\n", "a\r": "a\r", "a\r\nb\r\n": "a\r\nb",
		"\ufeffa\n": "a", configtest.UTF16(unicode.LittleEndian, "ä\r\n"): "ä",
	} {
		configtest.Equal(t, want, must.Value(serving(saved).Secret(t.Context(), config.Value{File: "/f"})).Reveal())
	}
	t.Setenv("E", " a\n")
	for _, v := range []config.Value{{Env: "E"}, {KeyVault: "https://v/secrets/s"}, config.Literal(" a\n")} {
		configtest.Equal(t, " a\n", must.Value(serving(" a\n").Secret(t.Context(), v)).Reveal())
	}
}

func TestResolverErrorsNameTheSource(t *testing.T) {
	dir := t.TempDir()
	empty := configtest.WriteFile(t, dir, "empty", "\n")
	big := configtest.WriteFile(t, dir, "big", strings.Repeat("x", plaintext.MaxSize+1))
	t.Setenv("CONFIG_TEST_EMPTY", "")
	for want, v := range map[string]config.Value{
		"file " + empty + " is empty":                       {File: empty},
		"cannot read file " + dir:                           {File: dir},
		"limit of 4 MiB":                                    {File: big},
		"environment variable CONFIG_TEST_UNSET is not set": {Env: "CONFIG_TEST_UNSET"},
		"environment variable CONFIG_TEST_EMPTY is empty":   {Env: "CONFIG_TEST_EMPTY"},
		"Key Vault secret https://v/secrets/s cannot be":    {KeyVault: "https://v/secrets/s"},
		"no value is set":                                   {},
	} {
		_, secretErr := config.Resolver{}.Secret(t.Context(), v)
		_, pemErr := config.Resolver{}.PEM(t.Context(), v)
		for _, err := range []error{secretErr, pemErr} {
			configtest.ErrorHas(t, err, want)
			configtest.Equal(t, fault.Usage, fault.CodeOf(err))
		}
	}
	if _, err := (config.Resolver{}).Bytes(t.Context(), config.Value{File: empty + ".missing"}); !errors.Is(err,
		fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
}

func TestPEMHoweverItWasSaved(t *testing.T) {
	bundle := configtest.RandomPEM("CERTIFICATE") + configtest.RandomPEM("CERTIFICATE") +
		configtest.RandomPEM("EC PRIVATE KEY")
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	crlf := strings.ReplaceAll(bundle, "\n", "\r\n")
	for name, saved := range map[string]string{
		"clean":            bundle,
		"CRLF":             crlf,
		"BOM":              "\ufeff" + bundle,
		"UTF-16":           configtest.UTF16(unicode.LittleEndian, crlf),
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
			configtest.Equal(t, bundle, string(must.Value(serving(saved).PEM(t.Context(), config.Value{File: "/f"}))))
		})
	}
}

func TestPEMConcealsOnlyKeys(t *testing.T) {
	cert, key := configtest.RandomPEM("CERTIFICATE"), configtest.RandomPEM("RSA PRIVATE KEY")
	must.Value(config.Resolver{}.PEM(t.Context(), config.Literal(cert+key)))
	configtest.Equal(t, cert+secret.Mask, secret.Redact(cert+key))

	must.Value(config.Resolver{}.Bytes(t.Context(), config.Literal("ordinary file content")))
	configtest.Equal(t, "ordinary file content", secret.Redact("ordinary file content"))
}

func TestDamagedPEMIsRefusedUnquoted(t *testing.T) {
	good, key := configtest.RandomPEM("CERTIFICATE"), configtest.RandomPEM("PRIVATE KEY")
	line := strings.Split(key, "\n")[1]
	for _, saved := range []string{line, good + key[:150], key[40:] + good, good + strings.Replace(key, line, line+"!", 1),
		"\x30\x82"} {
		_, err := serving(saved).PEM(t.Context(), config.Value{File: "/f"})
		configtest.ErrorHas(t, err, "file /f: ")
		if strings.Contains(fmt.Sprint(err), line[:16]) {
			t.Errorf("the error quotes the key: %v", err)
		}
	}
}

func TestReferences(t *testing.T) {
	var got []string
	for _, r := range configtest.MustLoad(t, configtest.Full,
		"trustedCAs: [{env: A}]\nproxy: {http: 'http://a'}").References() {
		got = append(got, fmt.Sprintf("%s: %s", r.Field, r.Value))
	}
	configtest.Equal(t, []string{
		"cluster.ca: file " + configtest.InDir("ca.crt"),
		"credentials.clientCert: file /certs/client.crt",
		"credentials.clientKey: Key Vault secret https://example.vault.azure.net/secrets/kubelet-key",
		"cloudProvider.config.aadClientSecret: environment variable CLIENT_SECRET",
		"proxy.http: the inline value",
		"trustedCAs[0]: environment variable A",
	}, got)
}
