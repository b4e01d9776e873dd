package config_test

import (
	"strings"
	"testing"

	sigsyaml "sigs.k8s.io/yaml"

	"azure-node-agent/agent/config"
	"azure-node-agent/test/configtest"
	"azure-node-agent/test/must"
)

func TestViewMasksSecretsAndShowsTheRest(t *testing.T) {
	cert := configtest.RandomPEM("CERTIFICATE")
	c := &config.NodeConfig{
		Cluster: config.Cluster{CA: config.Literal(cert), APIServerCert: config.Literal(cert + "password")},
		Credentials: config.Credentials{ClientCert: config.Literal(cert + configtest.RandomPEM("PRIVATE KEY")),
			ClientKey: config.Value{Env: "KEY"}},
		Kubelet: config.Kubelet{Flags: map[string]string{"--a": "no", "--b": ""}},
		CloudProvider: config.CloudProvider{Config: map[string]config.CloudSetting{
			"aadClientSecret": {Value: config.Literal("abc")}, "tenantId": {JSON: []byte(`"1"`)},
			"unknown": {JSON: []byte(`1234`)},
		}},
		Proxy: config.Proxy{HTTP: config.Literal("http://a:1"), HTTPS: config.Literal("http://u:p@a:1")},
	}
	configtest.Equal(t, `cluster:
  ca: |
    `+strings.ReplaceAll(strings.TrimSpace(cert), "\n", "\n    ")+`
  apiServerCert: (secret)
credentials:
  clientCert: (secret)
  clientKey: {env: KEY}
kubelet:
  flags:
    --a: "no"
    --b: ""
cloudProvider:
  config:
    aadClientSecret: (secret)
    tenantId: "1"
    unknown: (secret)
proxy:
  http: http://a:1
  https: (secret)
`, string(must.Value(c.View().YAML())))
	configtest.Equal(t, config.CloudSetting{JSON: must.Value(sigsyaml.YAMLToJSON(must.Value(c.View().YAML())))}.Decoded(),
		config.CloudSetting{JSON: must.Value(c.View().JSON())}.Decoded())
}

func TestViewLoadsAgain(t *testing.T) {
	c := configtest.MustLoad(t, configtest.Full)
	configtest.Equal(t, c, configtest.MustLoad(t, string(must.Value(c.View().YAML()))))
	configtest.Equal(t, c, configtest.MustLoad(t, string(must.Value(c.View().JSON()))))
}
