package config_test

import (
	"strings"
	"testing"

	"azure-node-agent/agent/config"
	"azure-node-agent/test/configtest"
)

func TestControlCharactersAreRefusedInWhatIsOneLine(t *testing.T) {
	for layer, field := range map[string]string{
		`kubelet: {path: "/a@b"}`:                              "kubelet.path",
		`successMarker: "/a@b"`:                                "successMarker",
		`daemon: {metricsFile: "/a@b"}`:                        "daemon.metricsFile",
		`containerd: {sandboxImage: "a@b"}`:                    "containerd.sandboxImage",
		`containerd: {registries: {"a@b": {}}}`:                `containerd.registries["a`,
		`keyVault: {identity: "a@b"}`:                          "keyVault.identity",
		`proxy: {noProxy: ["a@b"]}`:                            "proxy.noProxy[0]",
		`node: {name: "a@b"}`:                                  "node.name",
		`node: {labels: {"a@b": c}}`:                           `node.labels["a`,
		`sysctls: {a: "1@2"}`:                                  "sysctls.a",
		`files: [{path: "/a@b"}]`:                              "files[0].path",
		`hooks: [{name: a, command: ["/a@b", c]}]`:             "hooks[0].command[0]",
		`cloudProvider: {config: {aadClientCertPath: "/a@b"}}`: "cloudProvider.config.aadClientCertPath",
		`cluster: {ca: {file: "/a@b"}}`:                        "cluster.ca",
	} {
		for _, control := range []string{`\n`, `\r`, `\0`, `\e`, `\x7f`, `\u0085`} {
			_, found := configtest.Load(configtest.Base, strings.ReplaceAll(layer, "@", control))
			configtest.Findings(t, found, "error: 1.yaml:1: "+field)
		}
	}
	_, found := configtest.Load(configtest.Base, `kubelet: {path: "/a\tb"}`)
	configtest.Findings(t, found, "error: 1.yaml:1: kubelet.path: must be a value on one line, with no control character")
}

func TestFreeTextMayHaveControlCharacters(t *testing.T) {
	_, found := configtest.Load(configtest.Base, `
hooks: [{name: a, command: [sh, -c, "a\nb"], env: {A: "a\nb"}, secretEnv: {B: "a\nb"}}]
files: [{path: /a, content: "a\nb"}]
sysctls: {net.ipv4.tcp_rmem: "1\t2"}
kubelet: {flags: {--a: "a\nb"}}`)
	configtest.Findings(t, found)
}

func TestSuggest(t *testing.T) {
	known := []string{"--max-pods", "--v", "node", "role"}
	for word, want := range map[string]string{
		"--max-pod": "--max-pods", "MAXPODS": "--max-pods", "rloe": "role", "x": "", "cluster": "", "": "",
	} {
		configtest.Equal(t, want, config.Suggest(word, known))
	}
}
