package config

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	sigsyaml "sigs.k8s.io/yaml"

	"azure-node-agent/test/must"
)

func TestViewMasksSecretsAndShowsTheRest(t *testing.T) {
	cert := randomPEM("CERTIFICATE")
	c := &NodeConfig{
		Cluster:     Cluster{CA: Literal(cert), APIServerCert: Literal(cert + "password")},
		Credentials: Credentials{ClientCert: Literal(cert + randomPEM("PRIVATE KEY")), ClientKey: Value{Env: "KEY"}},
		Kubelet:     Kubelet{Flags: map[string]string{"--a": "no", "--b": ""}},
		CloudProvider: CloudProvider{Config: map[string]CloudSetting{
			"aadClientSecret": {Value: Literal("abc")}, "tenantId": {JSON: []byte(`"1"`)}, "unknown": {JSON: []byte(`1234`)},
		}},
		Proxy: Proxy{HTTP: Literal("http://a:1"), HTTPS: Literal("http://u:p@a:1")},
	}
	assertEqual(t, `cluster:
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
	assertEqual(t, decodeJSON(must.Value(sigsyaml.YAMLToJSON(must.Value(c.View().YAML())))), decodeJSON(must.Value(c.View().JSON())))
}

func TestViewLoadsAgain(t *testing.T) {
	c := mustLoad(t, full)
	assertEqual(t, c, mustLoad(t, string(must.Value(c.View().YAML()))))
	assertEqual(t, c, mustLoad(t, string(must.Value(c.View().JSON()))))
}

func TestSchemaAgreesWithLoad(t *testing.T) {
	var schema jsonschema.Schema
	must.Do(json.Unmarshal(must.Value(Schema()), &schema))
	resolved := must.Value(schema.Resolve(nil))
	for layer, valid := range map[string]bool{
		full: true,
		string(must.Value(mustLoad(t, full).View().YAML())):   true,
		"credentials: null\n" + tokenDiscovery:                true,
		"node: {labels: {a: null, b: 1}}":                     true,
		"kubelet: {flags: {--v: 2}, config: {novelty: 1}}":    true,
		"cloudProvider: {config: {novelty: 1, vmType: null}}": true,
		"imds: {timeout: 1h2m3.5s}":                           true,
		"nodes: {}":                                           false,
		"kind: Pod":                                           false,
		"role: boss":                                          false,
		"imds: {timeout: soon}":                               false,
		"cluster: {ca: {file: a, env: B}}":                    false,
		"kubelet: {flags: {--v: null}}":                       false,
		"kubelet: {config: {maxPods: many}}":                  false,
		"cloudProvider: {config: {vmType: other}}":            false,
	} {
		var doc any
		must.Do(sigsyaml.Unmarshal([]byte(layer), &doc))
		_, found := load(base, layer)
		if schemaErr := resolved.Validate(doc); (schemaErr == nil) != valid || (found.Err() == nil) != valid {
			t.Errorf("%s\nvalid = %t\nschema: %v\nLoad: %v", layer, valid, schemaErr, found.Err())
		}
	}
}
