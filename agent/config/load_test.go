package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	sigsyaml "sigs.k8s.io/yaml"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/agent/secret"
	"azure-node-agent/test/must"
)

const full = header + `node:
  name: Node-1
  ips: [10.0.0.4, "fd00::4"]
  labels: {agentpool: pool1, example.com/tier: "0123", gpu: "true", place: Zürich}
  taints: ["dedicated=batch:NoSchedule"]
cluster:
  apiServer: https://192.0.2.1:6443
  ca: {file: ca.crt}
credentials:
  clientCert: {file: /certs/client.crt}
  clientKey: {keyVault: "https://example.vault.azure.net/secrets/kubelet-key"}
kubelet:
  version: "1.30"
  flags: {"--max-pods": "30", "--cloud-config": ""}
  config:
    maxPods: 30
    systemReserved: {cpu: "1"}
    syncFrequency: 1m
    memoryThrottlingFactor: 0.8
  waitTimeout: 90s
cloudProvider:
  config:
    tenantId: "0123"
    aadClientSecret: {env: CLIENT_SECRET}
    useInstanceMetadata: true
    cloudProviderBackoffRetries: 6
    cloudProviderRatelimitQPSWrite: 1.5
    tagsMap: {env: prod}
imds: {disabled: true}
`

func TestLoadGivesTypedValuesAndDefaults(t *testing.T) {
	got, found := load(full)
	assertFindings(t, found)
	assertEqual(t, &NodeConfig{
		APIVersion: APIVersion, Kind: Kind, Role: RoleWorker,
		Node: Node{
			Name: "node-1", IPs: []string{"10.0.0.4", "fd00::4"}, Taints: []string{"dedicated=batch:NoSchedule"},
			Labels: map[string]string{"agentpool": "pool1", "example.com/tier": "0123", "gpu": "true", "place": "Zürich"},
		},
		Cluster: Cluster{APIServer: "https://192.0.2.1:6443", CA: Value{File: inDir("ca.crt")}},
		Credentials: Credentials{
			ClientCert: Value{File: "/certs/client.crt"},
			ClientKey:  Value{KeyVault: "https://example.vault.azure.net/secrets/kubelet-key"},
		},
		Kubelet: Kubelet{
			Version: "1.30", WaitFor: WaitRegistered, WaitTimeout: Duration(90 * time.Second),
			Flags: map[string]string{"--max-pods": "30", "--cloud-config": ""},
			Config: map[string]any{
				"maxPods": int64(30), "systemReserved": map[string]any{"cpu": "1"}, "syncFrequency": "1m", "memoryThrottlingFactor": 0.8,
			},
		},
		CloudProvider: CloudProvider{Write: WriteAuto, Config: map[string]CloudSetting{
			"tenantId":                       {JSON: json.RawMessage(`"0123"`)},
			"aadClientSecret":                {Value: Value{Env: "CLIENT_SECRET"}},
			"useInstanceMetadata":            {JSON: json.RawMessage(`true`)},
			"cloudProviderBackoffRetries":    {JSON: json.RawMessage(`6`)},
			"cloudProviderRatelimitQPSWrite": {JSON: json.RawMessage(`1.5`)},
			"tagsMap":                        {JSON: json.RawMessage(`{"env":"prod"}`)},
		}},
		IMDS: IMDS{Disabled: true},
	}, got)
}

func inDir(name string) string { return must.Value(Source{Dir: "/etc/agent"}.abs(name)) }

func utf16(order unicode.Endianness, text string) string {
	return must.Value(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text))
}

func TestEveryWayOfSavingGivesTheSameConfig(t *testing.T) {
	asJSON := string(must.Value(sigsyaml.YAMLToJSON([]byte(full))))
	crlf := strings.ReplaceAll(full, "\n", "\r\n")
	for name, saved := range map[string]string{
		"CRLF":             crlf,
		"CR":               strings.ReplaceAll(full, "\n", "\r"),
		"BOM":              "\ufeff" + full,
		"UTF-16LE":         utf16(unicode.LittleEndian, crlf),
		"UTF-16BE":         utf16(unicode.BigEndian, full),
		"gzip":             gzipped(full),
		"gzip of UTF-16":   gzipped(utf16(unicode.LittleEndian, full)),
		"markers":          "# comment\n---\n" + full + "...\n",
		"empty documents":  "---\n---\n" + full + "---\n# nothing\n",
		"no final newline": strings.TrimSpace(full),
		"JSON":             asJSON,
		"JSON with tabs":   "\t" + strings.ReplaceAll(asJSON, `,"`, ",\r\n\t\""),
		"JSON escapes":     strings.NewReplacer("/", `\/`, "ü", `\u00fc`).Replace(asJSON),
		"unquoted":         strings.NewReplacer(`"0123"`, "0123", `"true"`, "true", `"1.30"`, "1.30", `"30"`, "30", `"1"`, "1").Replace(full),
		"quoted":           strings.NewReplacer(": true", `: "True"`, ": 30", `: "30"`, ": 6", `: "6"`, ": 1.5", `: "1.5"`, ": 0.8", `: "0.8"`).Replace(full),
		"flag dashes":      strings.NewReplacer("--max-pods", "max_pods", "--cloud", "-cloud").Replace(full),
		"key case":         strings.NewReplacer("tenantId", "TENANTID", "aadClientSecret", "AADClientSecret").Replace(full),
		"merge key":        strings.Replace(full, "agentpool: pool1", "<<: {agentpool: pool1, gpu: overridden}", 1),
	} {
		t.Run(name, func(t *testing.T) { assertEqual(t, mustLoad(t, full), mustLoad(t, saved)) })
	}
}

func TestJSONSurrogatePairs(t *testing.T) {
	assertEqual(t, "😀", mustLoad(t, base, `{"kubelet": {"flags": {"--a": "\ud83d\ude00"}}}`).Kubelet.Flags["--a"])
}

func TestLayering(t *testing.T) {
	drop := `node:
  labels: {gpu: null, zone: a}
  taints: []
  name: ~
cluster:
  ca: {env: CA}
kubelet:
  flags: {max-pods: 50}
  config: {systemReserved: {memory: 1Gi}, maxPods: null}
cloudProvider:
  config: {TenantID: other, UseInstanceMetadata: null, cloudProviderRateLimitQPSWrite: 2, tagsMap: {cost: 7}}
imds:
`
	want := mustLoad(t, full)
	delete(want.Node.Labels, "gpu")
	want.Node.Labels["zone"], want.Node.Taints, want.Node.Name = "a", []string{}, ""
	want.Cluster.CA = Value{Env: "CA"}
	want.Kubelet.Flags["--max-pods"] = "50"
	want.Kubelet.Config["systemReserved"] = map[string]any{"cpu": "1", "memory": "1Gi"}
	delete(want.Kubelet.Config, "maxPods")
	cloud := want.CloudProvider.Config
	delete(cloud, "useInstanceMetadata")
	delete(cloud, "cloudProviderRatelimitQPSWrite")
	cloud["tenantId"] = CloudSetting{JSON: json.RawMessage(`"other"`)}
	cloud["cloudProviderRateLimitQPSWrite"] = CloudSetting{JSON: json.RawMessage(`2`)}
	cloud["tagsMap"] = CloudSetting{JSON: json.RawMessage(`{"cost":"7","env":"prod"}`)}

	got := mustLoad(t, full, drop)
	assertEqual(t, want, got)
	assertEqual(t, want, mustLoad(t, full+"---\n"+drop))

	for where, field := range map[string]Field{
		"1.yaml:8":  {"kubelet", "flags", "--max-pods"},
		"0.yaml:16": {"kubelet", "flags", "--cloud-config"},
		"0.yaml:5":  {"node", "ips", "1"},
		"1.yaml:7":  {"kubelet", "path"},
		"":          {"proxy", "http"},
	} {
		assertEqual(t, where, got.Where(field))
	}
}

func TestLayerFromCode(t *testing.T) {
	flags := Layer("command line", &NodeConfig{
		Discovery: &Discovery{BootstrapToken: &BootstrapTokenDiscovery{
			Token: Literal(testToken), APIServerEndpoint: "192.0.2.1:6443", CACertHashes: []string{"md5:1"},
		}},
		CloudProvider: CloudProvider{Config: map[string]CloudSetting{"USEINSTANCEMETADATA": {JSON: json.RawMessage(`"true"`)}}},
	})
	c, found := Load(flags, Source{Name: "more.yaml", Data: []byte("node: {name: a}")})
	assertFindings(t, found, "error: command line: discovery.bootstrapToken.caCertHashes[0]: must be sha256:")
	assertEqual(t, testToken, c.Discovery.BootstrapToken.Token.text())
	assertEqual(t, "true", string(c.CloudProvider.Config["useInstanceMetadata"].JSON))

	again, found := Load(Layer("all", mustLoad(t, full)))
	assertFindings(t, found)
	assertEqual(t, mustLoad(t, full), again)
}

func TestOneMistakeGivesOneFinding(t *testing.T) {
	for layer, want := range map[string]string{
		"kubelt: {}":                                        "error: 1.yaml:1: kubelt: unknown field; did you mean kubelet?",
		"imds: {zzzzz: 1}":                                  "error: 1.yaml:1: imds.zzzzz: unknown field; the fields here are endpoint, timeout, disabled",
		"role: wroker":                                      "error: 1.yaml:1: role: must be one of worker, control-plane; did you mean worker?",
		"node: [a]":                                         "error: 1.yaml:1: node: must be a map, not a list",
		"node: {taints: a}":                                 "error: 1.yaml:1: node.taints: must be a list, not a single value",
		"node:\n  ips:\n  - 10.0.0.1\n  -\n":                "error: 1.yaml:4: node.ips[1]: has no value",
		"node: {ips: [10.0.0.1, 10.0.0.2]}":                 "error: 1.yaml:1: node.ips[1]: is a second address",
		"node: {ips: [10.0.0.1/24]}":                        "error: 1.yaml:1: node.ips[0]: must be an IP address",
		"node: {ipFamilies: [IPv4, IPv4]}":                  "error: 1.yaml:1: node.ipFamilies[1]: must be IPv4 or IPv6",
		"node: {ipFamilies: [ipv6]}":                        "error: 1.yaml:1: node.ipFamilies[0]: must be one of IPv4, IPv6; did you mean IPv6?",
		"node: {name: a_b}":                                 "error: 1.yaml:1: node.name: must be at most 253",
		"node:\n  name: {{ x }}":                            "error: 1.yaml:2: node.name: must be a single value",
		"node:\n  labels:\n    a.b/c:\n":                    `error: 1.yaml:3: node.labels["a.b/c"]: has no value`,
		"role: worker\nrole: worker":                        "error: 1.yaml:2: role: is a duplicate of the key on line 1",
		"{\"role\": \"worker\",\n\"role\":1}":               "error: 1.yaml:2: role: is a duplicate of the key on line 1",
		"imds: {timeout: 30}":                               "error: 1.yaml:1: imds.timeout: must be a duration with a unit",
		"imds: {timeout: -1s}":                              "error: 1.yaml:1: imds.timeout: must not be negative",
		"imds: {disabled: maybe}":                           "error: 1.yaml:1: imds.disabled: must be true or false",
		"imds: {endpoint: 'http://a/b'}":                    "error: 1.yaml:1: imds.endpoint: must be http://host",
		"cluster: {apiServer: 'a:6443'}":                    "error: 1.yaml:1: cluster.apiServer: must be an https URL",
		"cluster: {dnsIP: dns}":                             "error: 1.yaml:1: cluster.dnsIP: must be an IP address",
		"cluster: {ca: ca.crt}":                             "error: 1.yaml:1: cluster.ca: is not PEM or base64 of PEM; to name a file",
		"cluster: {ca: {fiel: a}}":                          "error: 1.yaml:1: cluster.ca: must be text, or exactly one of {file: PATH}, {env: NAME} and {keyVault: URL}; did you mean file?",
		"cluster: {ca: {file: a, env: B}}":                  "error: 1.yaml:1: cluster.ca: must be text, or exactly one of",
		"cluster: {ca: {file: ''}}":                         "error: 1.yaml:1: cluster.ca: has an empty {file} reference",
		"cluster: {ca: {env: $CA}}":                         "error: 1.yaml:1: cluster.ca: {env} takes a variable's name",
		"cluster: {ca: {keyVault: ca}}":                     "error: 1.yaml:1: cluster.ca: {keyVault} takes a secret's URL",
		"cluster: {ca: null}":                               "error: 1.yaml:1: cluster.ca: is required unless discovery is set",
		"credentials: {clientKey: (secret)}":                "error: 1.yaml:1: credentials.clientKey: is the mask",
		"discovery: {file: {kubeConfigPath: /a}}":           "error: 1.yaml:1: discovery: cannot be used with credentials (0.yaml:4)",
		"trustedCAs: ['']":                                  "error: 1.yaml:1: trustedCAs[0]: is empty",
		"successMarker: done":                               "error: 1.yaml:1: successMarker: must be an absolute path",
		"keyVault: {allowedHosts: ['https://a']}":           "error: 1.yaml:1: keyVault.allowedHosts[0]: must be host or host:port",
		"proxy: {http: 'proxy:3128'}":                       "error: 1.yaml:1: proxy.http: must be a URL",
		"kubelet: {flags: {--v: null}}":                     "error: 1.yaml:1: kubelet.flags.--v: has no value",
		"kubelet: {flags: {--v: 1, v: 2}}":                  "error: 1.yaml:1: kubelet.flags.v: is a duplicate",
		"kubelet: {flags: {--v=2: ''}}":                     `error: 1.yaml:1: kubelet.flags["--v=..."]: is not a flag's name`,
		"kubelet: {config: {maxPod: 1}}":                    "error: 1.yaml:1: kubelet.config.maxPod: unknown field; did you mean maxPods?",
		"kubelet: {config: {maxPods: many}}":                "error: 1.yaml:1: kubelet.config.maxPods: must be a whole number",
		"kubelet: {config: {maxPods: 030}}":                 "error: 1.yaml:1: kubelet.config.maxPods: must have no leading zero",
		"kubelet: {config: {maxPods: 9999999999}}":          "error: 1.yaml:1: kubelet.config.maxPods: is out of range",
		"kubelet: {config: {syncFrequency: 5}}":             "error: 1.yaml:1: kubelet.config.syncFrequency: must be a duration",
		"kubelet: {config: {clusterDNS: 10.0.0.1}}":         "error: 1.yaml:1: kubelet.config.clusterDNS: must be a list",
		"kubelet: {config: {brandNewThing: 1}}":             "warning: 1.yaml:1: kubelet.config.brandNewThing: is not a field of KubeletConfiguration",
		"cloudProvider: {config: {tenatId: a}}":             "warning: 1.yaml:1: cloudProvider.config.tenatId: is not a known azure.json key, and is written as it is; did you mean tenantId?",
		"cloudProvider: {config: {cloud: a, Cloud: b}}":     "error: 1.yaml:1: cloudProvider.config.Cloud: is a duplicate",
		"cloudProvider: {config: {vmType: vms}}":            "error: 1.yaml:1: cloudProvider.config.vmType: must be one of standard, vmss, vmssflex; did you mean vmss?",
		"cloudProvider: {config: {cloudConfigType: both}}":  "error: 1.yaml:1: cloudProvider.config.cloudConfigType: must be one of file, secret, merge",
		"cloudProvider: {config: {useInstanceMetadata: 2}}": "error: 1.yaml:1: cloudProvider.config.useInstanceMetadata: must be true or false",
		"node:\n\tname: a":                                  "error: 1.yaml:2: not valid YAML or JSON: found character that cannot start any token; indent with spaces",
		"a: b\nc: \xe9":                                     "error: 1.yaml: line 2 is not text",
		"```yaml\nrole: worker\n```":                        "error: 1.yaml:1: not valid YAML or JSON: remove the Markdown fence",
		"role:\u00a0worker\nnode: {}":                       "error: 1.yaml:1: not valid YAML or JSON: replace the no-break space",
		"// note\n{\n\"role\": \"worker\"}":                 "error: 1.yaml:1: not valid YAML or JSON: remove the // comment",
		"node: {}\n\nrole: \x1b":                            "error: 1.yaml:3: not valid YAML or JSON: remove the control character",
		"just text":                                         "error: 1.yaml:1: is not a config",
		"kind: Pod\nspec:":                                  "error: 1.yaml:1: kind: must be NodeConfig",
		"a: &a [*a]":                                        "error: 1.yaml: nested more than 64 levels",
		" \n":                                               "warning: 1.yaml: is empty",
	} {
		t.Run(layer, func(t *testing.T) {
			_, found := load(base, layer)
			assertFindings(t, found, want)
		})
	}
}

func TestFindingsComeAllAtOnceWithoutFollowOns(t *testing.T) {
	c, found := load(header+"cluster:\n  apiServr: x\n  dnsIP: x\n  ca: [1]\ncredentials: 7\n", "role: worker\nnode: {labels: {a: [b]}}")
	assertFindings(t, found,
		"error: 0.yaml:4: cluster.apiServr: unknown field", "error: 0.yaml:5: cluster.dnsIP:", "error: 0.yaml:6: cluster.ca:",
		"error: 0.yaml:7: credentials:", "error: 1.yaml:2: node.labels.a:")

	later := Findings{c.Errorf(Field{"credentials", "clientKey"}, "noise"), c.Warnf(Field{"role"}, "kept"), c.Errorf(Field{"cluster", "dnsIP"}, "kept")}
	assertFindings(t, later.Errors(), "error: 0.yaml:5: cluster.dnsIP: kept")
	assertFindings(t, later.Warnings(), "warning: 1.yaml:1: role: kept")

	invalid, ok := errors.AsType[*InvalidError](found.Err())
	if !ok || len(invalid.Findings) != 5 || fault.CodeOf(found.Err()) != fault.Usage {
		t.Errorf("Err() = %#v", found.Err())
	}
}

func TestUnfinishedMainFileIsRefused(t *testing.T) {
	for _, main := range []string{"", "# comment\n", "---\n", "{}", "null", "node: {name: a}"} {
		if _, found := load(main, base); found.Err() == nil {
			t.Errorf("main file %q passed", main)
		}
	}
	for end := range len(base) - 1 {
		if _, found := load(base[:end]); found.Err() == nil {
			t.Errorf("%q passed", base[:end])
		}
	}
	if c, found := Load(); c == nil || found.Err() == nil {
		t.Error("no source at all passed")
	}
}

func TestNothingQuotesASecret(t *testing.T) {
	const planted = "Pl4ntedS3cret"
	for _, spelling := range []string{"%s", "*%s", "&%s", "!%s", "!!%s x", "{%s}", "{%s: x}", "[%s]", "@%s", `"%s`, `"\%s"`, "%s: x", "|%s", "%%%s", "{env: %s!}", "{keyVault: %s}"} {
		for _, form := range []string{
			"cloudProvider:\n  config:\n    aadClientSecret: %s\n",
			"cloudProvider:\n  config:\n    aadClientSecrt: %s\n",
			"credentials:\n  clientKey: %s\n",
			"credentials:\n  clientKy: %s\n",
			"imds:\n  timeout: %s\n",
			"role: %s\n",
			"proxy:\n  http: http://user:%s@bad host\n",
		} {
			if strings.Contains(form, "Secrt") && strings.HasPrefix(spelling, "{") {
				continue
			}
			assertHidden(t, planted, fmt.Sprintf(form, fmt.Sprintf(spelling, planted)))
		}
	}
	for _, form := range []string{"%s", "cloudProvider: {config: {aadClientSecret:%s}}", "cloudProvider: {config: {aadClientSecret: a,%s}}", "credentials: {clientKey=%s: }"} {
		assertHidden(t, planted, fmt.Sprintf(form, planted))
	}
}

func assertHidden(t *testing.T, planted, layer string) {
	t.Helper()
	c, found := load(base, layer)
	shown := fmt.Sprintf("%v %s %s", found, must.Value(c.View().YAML()), must.Value(c.View().JSON()))
	if !strings.Contains(layer, "Secrt") {
		shown += fmt.Sprintf("%+v %#v %s", c, c, must.Value(json.Marshal(c)))
	}
	if strings.Contains(shown, planted) {
		t.Errorf("%q shows its secret: %s", layer, shown)
	}
}

func TestLoadConcealsOnlySecrets(t *testing.T) {
	cert, key := randomPEM("CERTIFICATE"), randomPEM("PRIVATE KEY")
	_, found := Load(Layer("code", &NodeConfig{
		Cluster:       Cluster{APIServer: "https://a", CA: Literal(cert)},
		Credentials:   Credentials{ClientCert: Literal(cert + key), ClientKey: Literal(cert + key)},
		Proxy:         Proxy{HTTP: Literal("http://open.example.com:3128"), HTTPS: Literal("http://me:pr0xy%21pass@example.com")},
		CloudProvider: CloudProvider{Config: map[string]CloudSetting{"aadClientSecret": {Value: Literal("cl1ent-s3cret")}}},
	}))
	assertFindings(t, found)
	for _, public := range []string{cert, "http://open.example.com:3128"} {
		assertEqual(t, public, secret.Redact(public))
	}
	for _, hidden := range []string{key, "pr0xy!pass", "cl1ent-s3cret"} {
		assertEqual(t, secret.Mask, secret.Redact(hidden))
	}
}

func TestSizeLimits(t *testing.T) {
	bomb := "a0: &a0 [xxxxxxxx]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d, *a%[2]d]\n", i, i-1)
	}
	atLimit := base + "#" + strings.Repeat("x", plaintext.MaxSize-len(base)-1)
	mustLoad(t, atLimit)
	for name, data := range map[string]string{
		"plain": atLimit + "x", "gzip": strings.Repeat(gzipped(atLimit), 200), "aliases": bomb,
		"long aliases": "a: &a " + strings.Repeat("x", plaintext.MaxSize/4) + "\nb: [*a, *a, *a, *a]",
	} {
		t.Run(name, func(t *testing.T) {
			_, found := load(data)
			assertError(t, found.Err(), "limit of 4 MiB")
			assertEqual(t, 1, len(found))
		})
	}
	_, found := load(base, strings.Repeat("[", 100)+strings.Repeat("]", 100))
	assertError(t, found.Err(), "levels deep")
}

func TestSuggest(t *testing.T) {
	known := []string{"--max-pods", "--v", "node", "role"}
	for word, want := range map[string]string{"--max-pod": "--max-pods", "MAXPODS": "--max-pods", "rloe": "role", "x": "", "cluster": "", "": ""} {
		assertEqual(t, want, Suggest(word, known))
	}
}
