package schema

import (
	"encoding/json"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	sigsyaml "sigs.k8s.io/yaml"

	"azure-node-agent/test/configtest"
	"azure-node-agent/test/must"
)

func TestSchemaAgreesWithLoad(t *testing.T) {
	var schema jsonschema.Schema
	must.Do(json.Unmarshal(must.Value(JSON()), &schema))
	resolved := must.Value(schema.Resolve(nil))
	for layer, valid := range map[string]bool{
		configtest.Full: true,
		string(must.Value(configtest.MustLoad(t, configtest.Full).View().YAML())): true,
		"credentials: null\n" + configtest.TokenDiscovery:                         true,
		"node: {labels: {a: null, b: 1}}":                                         true,
		"kubelet: {flags: {--v: 2}, config: {novelty: 1}}":                        true,
		"cloudProvider: {config: {novelty: 1, vmType: null}}":                     true,
		"imds: {timeout: 1h2m3.5s}":                                               true,
		"nodes: {}":                                                               false,
		"kind: Pod":                                                               false,
		"role: boss":                                                              false,
		"imds: {timeout: soon}":                                                   false,
		"cluster: {ca: {file: a, env: B}}":                                        false,
		"kubelet: {flags: {--v: null}}":                                           false,
		"kubelet: {config: {maxPods: many}}":                                      false,
		"cloudProvider: {config: {vmType: other}}":                                false,
	} {
		var doc any
		must.Do(sigsyaml.Unmarshal([]byte(layer), &doc))
		_, found := configtest.Load(configtest.Base, layer)
		if schemaErr := resolved.Validate(doc); (schemaErr == nil) != valid || (found.Err() == nil) != valid {
			t.Errorf("%s\nvalid = %t\nschema: %v\nLoad: %v", layer, valid, schemaErr, found.Err())
		}
	}
}
