package config

import "testing"

func TestLookupCloudKey(t *testing.T) {
	for name, want := range map[string]CloudKey{
		"AADCLIENTSECRET":          {Name: "aadClientSecret", Type: CloudString, InTree: true, OutOfTree: true, Credential: true},
		"cloudProviderRatelimit":   {Name: "cloudProviderRatelimit", Type: CloudBool, InTree: true, OutOfTree: true},
		"cloudproviderratelimit":   {Name: "cloudProviderRateLimit", Type: CloudBool, InTree: true, OutOfTree: true},
		"cloudProviderBackoffMode": {Name: "cloudProviderBackoffMode", Type: CloudString, InTree: true},
		"putvmssvmbatchsize":       {Name: "putVMSSVMBatchSize", Type: CloudInt, OutOfTree: true},
		"providerKeyName":          {Name: "providerKeyName", Type: CloudString},
		"other":                    {},
	} {
		got, known := LookupCloudKey(name)
		assertEqual(t, want, got)
		assertEqual(t, want.Name != "", known)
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
		key, _ := LookupCloudKey(test.key)
		got, err := key.Encode(test.text)
		if err != nil {
			got = []byte(err.Error())
		}
		assertEqual(t, test.want, string(got))
	}
}

func TestUnknownCloudKeysPassThrough(t *testing.T) {
	c := mustLoad(t, base, `cloudProvider: {config: {newThing: {a: 0123, b: 1.10, c: [true, 7, 2020-01-01], d: 123456789012345678901234}, other: {env: E}}}`,
		`cloudProvider: {config: {NewThing: {e: x}}}`)
	assertEqual(t, map[string]CloudSetting{
		"NewThing": {JSON: []byte(`{"a":"0123","b":1.10,"c":[true,7,"2020-01-01"],"d":123456789012345678901234,"e":"x"}`)},
		"other":    {Value: Value{Env: "E"}},
	}, c.CloudProvider.Config)
}
