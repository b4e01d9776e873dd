package config_test

import (
	"testing"

	"azure-node-agent/agent/config"
	"azure-node-agent/test/configtest"
)

func TestLookupCloudKey(t *testing.T) {
	for name, want := range map[string]config.CloudKey{
		"AADCLIENTSECRET":          {Name: "aadClientSecret", Type: config.CloudString, InTree: true, Credential: true},
		"cloudProviderRatelimit":   {Name: "cloudProviderRatelimit", Type: config.CloudBool, InTree: true},
		"cloudproviderratelimit":   {Name: "cloudProviderRateLimit", Type: config.CloudBool, InTree: true},
		"cloudProviderBackoffMode": {Name: "cloudProviderBackoffMode", Type: config.CloudString, InTree: true},
		"putvmssvmbatchsize":       {Name: "putVMSSVMBatchSize", Type: config.CloudInt},
		"providerKeyName":          {Name: "providerKeyName", Type: config.CloudString},
		"other":                    {},
	} {
		got, known := config.LookupCloudKey(name)
		configtest.Equal(t, want, got)
		configtest.Equal(t, want.Name != "", known)
	}
}

func TestCloudKeyEncode(t *testing.T) {
	for _, test := range []struct{ key, text, want string }{
		{"aadClientSecret", ` a"<\/& `, `" a\"<\\/& "`},
		{"tenantId", "0123", `"0123"`},
		{"other", "true", `"true"`},
		{"vmType", "VMSS", `"vmss"`},
		{"useInstanceMetadata", " True", `true`},
		{"cloudProviderBackoffRetries", "6.0", `6`},
		{"cloudProviderBackoffJitter", ".5", `0.5`},
		{"tagsMap", `{"a": "b"}`, `{"a":"b"}`},
		{"tagsMap", `[]`, "tagsMap must be a JSON object"},
		{"cloudProviderBackoffRetries", "6.5", "cloudProviderBackoffRetries must be a whole number"},
		{"cloudProviderBackoffJitter", "NaN", "cloudProviderBackoffJitter must be a number"},
		{"vmType", "aks", "vmType must be one of standard, vmss, vmssflex"},
	} {
		key, _ := config.LookupCloudKey(test.key)
		got, err := key.Encode(test.text)
		if err != nil {
			got = []byte(err.Error())
		}
		configtest.Equal(t, test.want, string(got))
	}
}

func TestUnknownCloudKeysPassThrough(t *testing.T) {
	c := configtest.MustLoad(t, configtest.Base, `cloudProvider: {config: {newThing: {a: 0123, b: 1.10, c: [true, 7, `+
		`2020-01-01], d: 123456789012345678901234}, other: {env: E}}}`,
		`cloudProvider: {config: {NewThing: {e: x}}}`)
	configtest.Equal(t, map[string]config.CloudSetting{
		"NewThing": {JSON: []byte(`{"a":"0123","b":1.10,"c":[true,7,"2020-01-01"],"d":123456789012345678901234,"e":"x"}`)},
		"other":    {Value: config.Value{Env: "E"}},
	}, c.CloudProvider.Config)
}
