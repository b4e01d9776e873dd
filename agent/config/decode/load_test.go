package decode_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	sigsyaml "sigs.k8s.io/yaml"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/agent/secret"
	"azure-node-agent/test/configtest"
	"azure-node-agent/test/must"
)

func TestLoadGivesTypedValuesAndDefaults(t *testing.T) {
	got, found := configtest.Load(configtest.Full)
	configtest.Findings(t, found)
	configtest.Equal(t, &config.NodeConfig{
		APIVersion: config.APIVersion, Kind: config.Kind, Role: config.RoleWorker,
		Node: config.Node{
			Name: "node-1", IPs: []string{"10.0.0.4", "fd00::4"}, Taints: []string{"dedicated=batch:NoSchedule"},
			Labels: map[string]string{"agentpool": "pool1", "example.com/tier": "0123", "gpu": "true", "place": "Zürich"},
		},
		Cluster: config.Cluster{APIServer: "https://192.0.2.1:6443", CA: config.Value{File: configtest.InDir("ca.crt")}},
		Credentials: config.Credentials{
			ClientCert: config.Value{File: "/certs/client.crt"},
			ClientKey:  config.Value{KeyVault: "https://example.vault.azure.net/secrets/kubelet-key"},
		},
		Kubelet: config.Kubelet{
			Version: "1.30", WaitFor: config.WaitRegistered, WaitTimeout: config.Duration(90 * time.Second),
			Flags: map[string]string{"--max-pods": "30", "--cloud-config": ""},
			Config: map[string]any{
				"maxPods": int64(30), "systemReserved": map[string]any{"cpu": "1"}, "syncFrequency": "1m",
				"memoryThrottlingFactor": 0.8,
			},
		},
		CloudProvider: config.CloudProvider{Write: config.WriteAuto, Config: map[string]config.CloudSetting{
			"tenantId":                       {JSON: json.RawMessage(`"0123"`)},
			"aadClientSecret":                {Value: config.Value{Env: "CLIENT_SECRET"}},
			"useInstanceMetadata":            {JSON: json.RawMessage(`true`)},
			"cloudProviderBackoffRetries":    {JSON: json.RawMessage(`6`)},
			"cloudProviderRatelimitQPSWrite": {JSON: json.RawMessage(`1.5`)},
			"tagsMap":                        {JSON: json.RawMessage(`{"env":"prod"}`)},
		}},
		IMDS: config.IMDS{Disabled: true},
	}, got)
}

func TestEveryWayOfSavingGivesTheSameConfig(t *testing.T) {
	asJSON := string(must.Value(sigsyaml.YAMLToJSON([]byte(configtest.Full))))
	crlf := strings.ReplaceAll(configtest.Full, "\n", "\r\n")
	for name, saved := range map[string]string{
		"CRLF":             crlf,
		"CR":               strings.ReplaceAll(configtest.Full, "\n", "\r"),
		"BOM":              "\ufeff" + configtest.Full,
		"UTF-16LE":         configtest.UTF16(unicode.LittleEndian, crlf),
		"UTF-16BE":         configtest.UTF16(unicode.BigEndian, configtest.Full),
		"gzip":             configtest.Gzipped(configtest.Full),
		"gzip of UTF-16":   configtest.Gzipped(configtest.UTF16(unicode.LittleEndian, configtest.Full)),
		"markers":          "# comment\n---\n" + configtest.Full + "...\n",
		"empty documents":  "---\n---\n" + configtest.Full + "---\n# nothing\n",
		"no final newline": strings.TrimSpace(configtest.Full),
		"JSON":             asJSON,
		"JSON with tabs":   "\t" + strings.ReplaceAll(asJSON, `,"`, ",\r\n\t\""),
		"JSON escapes":     strings.NewReplacer("/", `\/`, "ü", `\u00fc`).Replace(asJSON),
		"unquoted": strings.NewReplacer(`"0123"`, "0123", `"true"`, "true", `"1.30"`, "1.30", `"30"`, "30", `"1"`,
			"1").Replace(configtest.Full),
		"quoted": strings.NewReplacer(": true", `: "True"`, ": 30", `: "30"`, ": 6", `: "6"`, ": 1.5", `: "1.5"`,
			": 0.8", `: "0.8"`).Replace(configtest.Full),
		"flag dashes": strings.NewReplacer("--max-pods", "max_pods", "--cloud", "-cloud").Replace(configtest.Full),
		"key case": strings.NewReplacer("tenantId", "TENANTID", "aadClientSecret",
			"AADClientSecret").Replace(configtest.Full),
		"merge key": strings.Replace(configtest.Full, "agentpool: pool1", "<<: {agentpool: pool1, gpu: overridden}",
			1),
	} {
		t.Run(name, func(t *testing.T) {
			configtest.Equal(t, configtest.MustLoad(t, configtest.Full), configtest.MustLoad(t, saved))
		})
	}
}

func TestJSONThatIsNoYAML(t *testing.T) {
	long, raw := strings.Repeat("k", 2000), "\u0085\u2028\x7f"
	c := configtest.MustLoad(t, configtest.Base,
		"{\"containerd\"\n\t"+`:{"config":{"`+long+`":"`+raw+`"}},"imds":{"disabled":true}}`)
	configtest.Equal(t, map[string]any{long: raw}, c.Containerd.Config)
	configtest.Equal(t, "1.yaml:2", c.Where(config.Field{"imds", "disabled"}))
	configtest.Equal(t, "😀",
		configtest.MustLoad(t, configtest.Base, `{"kubelet": {"flags": {"--a": "\ud83d\ude00"}}}`).Kubelet.Flags["--a"])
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
	want := configtest.MustLoad(t, configtest.Full)
	delete(want.Node.Labels, "gpu")
	want.Node.Labels["zone"], want.Node.Taints, want.Node.Name = "a", []string{}, ""
	want.Cluster.CA = config.Value{Env: "CA"}
	want.Kubelet.Flags["--max-pods"] = "50"
	want.Kubelet.Config["systemReserved"] = map[string]any{"cpu": "1", "memory": "1Gi"}
	delete(want.Kubelet.Config, "maxPods")
	cloud := want.CloudProvider.Config
	delete(cloud, "useInstanceMetadata")
	delete(cloud, "cloudProviderRatelimitQPSWrite")
	cloud["tenantId"] = config.CloudSetting{JSON: json.RawMessage(`"other"`)}
	cloud["cloudProviderRateLimitQPSWrite"] = config.CloudSetting{JSON: json.RawMessage(`2`)}
	cloud["tagsMap"] = config.CloudSetting{JSON: json.RawMessage(`{"cost":"7","env":"prod"}`)}

	got := configtest.MustLoad(t, configtest.Full, drop)
	configtest.Equal(t, want, got)
	configtest.Equal(t, want, configtest.MustLoad(t, configtest.Full+"---\n"+drop))

	for where, field := range map[string]config.Field{
		"1.yaml:8":  {"kubelet", "flags", "--max-pods"},
		"0.yaml:16": {"kubelet", "flags", "--cloud-config"},
		"0.yaml:5":  {"node", "ips", "1"},
		"1.yaml:7":  {"kubelet", "path"},
		"":          {"proxy", "http"},
	} {
		configtest.Equal(t, where, got.Where(field))
	}
}

func TestLayerFromCode(t *testing.T) {
	flags := decode.Layer("command line", &config.NodeConfig{
		Discovery: &config.Discovery{BootstrapToken: &config.BootstrapTokenDiscovery{
			Token: config.Literal(configtest.Token), APIServerEndpoint: "192.0.2.1:6443", CACertHashes: []string{"md5:1"},
		}},
		CloudProvider: config.CloudProvider{Config: map[string]config.CloudSetting{
			"USEINSTANCEMETADATA": {JSON: json.RawMessage(`"true"`)},
		}},
	})
	c, found := decode.Load(flags, decode.Source{Name: "more.yaml", Data: []byte("node: {name: a}")})
	configtest.Findings(t, found, "error: command line: discovery.bootstrapToken.caCertHashes[0]: must be sha256:")
	configtest.Equal(t, configtest.Token,
		string(must.Value(config.Resolver{}.Bytes(t.Context(), c.Discovery.BootstrapToken.Token))))
	configtest.Equal(t, "true", string(c.CloudProvider.Config["useInstanceMetadata"].JSON))

	again, found := decode.Load(decode.Layer("all", configtest.MustLoad(t, configtest.Full)))
	configtest.Findings(t, found)
	configtest.Equal(t, configtest.MustLoad(t, configtest.Full), again)
}

func TestOneMistakeGivesOneFinding(t *testing.T) {
	for _, test := range [][2]string{
		{"kubelt: {}", "error: 1.yaml:1: kubelt: unknown field; did you mean kubelet?"},
		{"kubelet: {maxPods: 50}", "error: 1.yaml:1: kubelet.maxPods: unknown field; did you mean kubelet.config.maxPods?"},
		{"registries: {}", "error: 1.yaml:1: registries: unknown field; did you mean containerd.registries?"},
		{"imds: {zzzzz: 1}", "error: 1.yaml:1: imds.zzzzz: unknown field; the fields here are endpoint, timeout, disabled"},
		{"role: wroker", "error: 1.yaml:1: role: must be one of worker, control-plane; did you mean worker?"},
		{"node: [a]", "error: 1.yaml:1: node: must be a map, not a list"},
		{"node: {taints: a}", "error: 1.yaml:1: node.taints: must be a list, not a single value"},
		{"node:\n  ips:\n  - 10.0.0.1\n  -\n", "error: 1.yaml:4: node.ips[1]: has no value"},
		{"node: {ips: [10.0.0.1, 10.0.0.2]}", "error: 1.yaml:1: node.ips[1]: is a second address"},
		{"node: {ips: [10.0.0.1/24]}", "error: 1.yaml:1: node.ips[0]: must be an IP address"},
		{"node: {ipFamilies: [IPv4, IPv4]}", "error: 1.yaml:1: node.ipFamilies[1]: must be IPv4 or IPv6"},
		{"node: {ipFamilies: [ipv6]}", "error: 1.yaml:1: node.ipFamilies[0]: must be one of IPv4, IPv6; did you mean IPv6?"},
		{"node: {name: a_b}", "error: 1.yaml:1: node.name: must be at most 253"},
		{"node:\n  name: {{ x }}", "error: 1.yaml:2: node.name: must be a single value"},
		{"node:\n  labels:\n    a.b/c:\n", `error: 1.yaml:3: node.labels["a.b/c"]: has no value`},
		{"role: worker\nrole: worker", "error: 1.yaml:2: role: is a duplicate of the key on line 1"},
		{"{\"role\": \"worker\",\n\"role\":1}", "error: 1.yaml:2: role: is a duplicate of the key on line 1"},
		{"imds: {timeout: 30}", "error: 1.yaml:1: imds.timeout: must be a duration with a unit"},
		{"imds: {timeout: -1s}", "error: 1.yaml:1: imds.timeout: must not be negative"},
		{"imds: {disabled: maybe}", "error: 1.yaml:1: imds.disabled: must be true or false"},
		{"imds: {endpoint: 'http://a/b'}", "error: 1.yaml:1: imds.endpoint: must be http://host"},
		{"cluster: {apiServer: 'a:6443'}", "error: 1.yaml:1: cluster.apiServer: must be an https URL"},
		{"cluster: {dnsIP: dns}", "error: 1.yaml:1: cluster.dnsIP: must be an IP address"},
		{"cluster: {ca: ca.crt}", "error: 1.yaml:1: cluster.ca: is not PEM or base64 of PEM; to name a file"},
		{"cluster: {ca: {fiel: a}}", "error: 1.yaml:1: cluster.ca: must be text, or exactly one of {file: PATH}, {env: " +
			"NAME} and {keyVault: URL}; did you mean file?"},
		{"cluster: {ca: {file: a, env: B}}", "error: 1.yaml:1: cluster.ca: must be text, or exactly one of"},
		{"cluster: {ca: {file: ''}}", "error: 1.yaml:1: cluster.ca: has an empty {file} reference"},
		{"cluster: {ca: {env: $CA}}", "error: 1.yaml:1: cluster.ca: {env} takes a variable's name"},
		{"cluster: {ca: {keyVault: ca}}", "error: 1.yaml:1: cluster.ca: {keyVault} takes a secret's URL"},
		{"cluster: {ca: null}", "error: 1.yaml:1: cluster.ca: is required unless discovery is set"},
		{"credentials: {clientKey: (secret)}", "error: 1.yaml:1: credentials.clientKey: is the mask"},
		{"discovery: {file: {kubeConfigPath: /a}}", "error: 1.yaml:1: discovery: cannot be used with credentials (0.yaml:4)"},
		{"trustedCAs: ['']", "error: 1.yaml:1: trustedCAs[0]: is empty"},
		{"successMarker: done", "error: 1.yaml:1: successMarker: must be an absolute path"},
		{"keyVault: {allowedHosts: ['https://a']}", "error: 1.yaml:1: keyVault.allowedHosts[0]: must be host or host:port"},
		{"proxy: {http: 'proxy:3128'}", "error: 1.yaml:1: proxy.http: must be a URL"},
		{"kubelet: {flags: {--v: null}}", "error: 1.yaml:1: kubelet.flags.--v: has no value"},
		{"kubelet: {flags: {--v: 1, v: 2}}", "error: 1.yaml:1: kubelet.flags.v: is a duplicate"},
		{"kubelet: {flags: {--v=2: ''}}", `error: 1.yaml:1: kubelet.flags["--v=..."]: is not a flag's name`},
		{"kubelet: {config: {maxPod: 1}}", "error: 1.yaml:1: kubelet.config.maxPod: unknown field; did you mean maxPods?"},
		{"kubelet: {config: {maxPods: many}}", "error: 1.yaml:1: kubelet.config.maxPods: must be a whole number"},
		{"kubelet: {config: {maxPods: 030}}", "error: 1.yaml:1: kubelet.config.maxPods: must have no leading zero"},
		{"kubelet: {config: {maxPods: 9999999999}}", "error: 1.yaml:1: kubelet.config.maxPods: is out of range"},
		{"kubelet: {config: {syncFrequency: 5}}", "error: 1.yaml:1: kubelet.config.syncFrequency: must be a duration"},
		{"kubelet: {config: {clusterDNS: 10.0.0.1}}", "error: 1.yaml:1: kubelet.config.clusterDNS: must be a list"},
		{"kubelet: {config: {brandNewThing: 1}}",
			"warning: 1.yaml:1: kubelet.config.brandNewThing: is not a field of KubeletConfiguration"},
		{"cloudProvider: {config: {tenatId: a}}", "warning: 1.yaml:1: cloudProvider.config.tenatId: is not a known " +
			"azure.json key, and is written as it is; did you mean tenantId?"},
		{"cloudProvider: {config: {cloud: a, Cloud: b}}", "error: 1.yaml:1: cloudProvider.config.Cloud: is a duplicate"},
		{"cloudProvider: {config: {vmType: vms}}",
			"error: 1.yaml:1: cloudProvider.config.vmType: must be one of standard, vmss, vmssflex; did you mean vmss?"},
		{"cloudProvider: {config: {cloudConfigType: both}}",
			"error: 1.yaml:1: cloudProvider.config.cloudConfigType: must be one of file, secret, merge"},
		{"cloudProvider: {config: {useInstanceMetadata: 2}}",
			"error: 1.yaml:1: cloudProvider.config.useInstanceMetadata: must be true or false"},
		{"node:\n\tname: a",
			"error: 1.yaml:2: not valid YAML or JSON: found character that cannot start any token; indent with spaces"},
		{"a: b\nc: \xe9", "error: 1.yaml: line 2 is not text"},
		{"```yaml\nrole: worker\n```", "error: 1.yaml:1: not valid YAML or JSON: remove the Markdown fence"},
		{"role:\u00a0worker\nnode: {}", "error: 1.yaml:1: not valid YAML or JSON: replace the no-break space"},
		{"// note\n{\n\"role\": \"worker\"}", "error: 1.yaml:1: not valid YAML or JSON: remove the // comment"},
		{"node: {}\n\nrole: \x1b", "error: 1.yaml:3: not valid YAML or JSON: remove the control character"},
		{"just text", "error: 1.yaml:1: is not a config"},
		{"kind: Pod\nspec:", "error: 1.yaml:1: kind: must be NodeConfig"},
		{"a: &a [*a]", "error: 1.yaml: nested more than 64 levels"},
		{" \t", "error: 1.yaml:1: not valid YAML or JSON"},
		{" \n", "warning: 1.yaml: is empty"},
	} {
		layer, want := test[0], test[1]
		t.Run(layer, func(t *testing.T) {
			_, found := configtest.Load(configtest.Base, layer)
			configtest.Findings(t, found, want)
		})
	}
}

func TestFindingsComeAllAtOnceWithoutFollowOns(t *testing.T) {
	c, found := configtest.Load(configtest.Header+"cluster:\n  apiServr: x\n  dnsIP: x\n  ca: [1]\ncredentials: 7\n",
		"role: worker\nnode: {labels: {a: [b]}}")
	configtest.Findings(t, found,
		"error: 0.yaml:4: cluster.apiServr: unknown field", "error: 0.yaml:5: cluster.dnsIP:", "error: 0.yaml:6: cluster.ca:",
		"error: 0.yaml:7: credentials:", "error: 1.yaml:2: node.labels.a:")

	later := config.Findings{c.Errorf(config.Field{"credentials", "clientKey"}, "noise"),
		c.Warnf(config.Field{"role"}, "kept"), c.Errorf(config.Field{"cluster", "dnsIP"}, "kept")}
	configtest.Findings(t, later.Errors(), "error: 0.yaml:5: cluster.dnsIP: kept")
	configtest.Findings(t, later.Warnings(), "warning: 1.yaml:1: role: kept")

	invalid, ok := errors.AsType[*config.InvalidError](found.Err())
	if !ok || len(invalid.Findings) != 5 || fault.CodeOf(found.Err()) != fault.Usage {
		t.Errorf("Err() = %#v", found.Err())
	}
}

func TestUnfinishedMainFileIsRefused(t *testing.T) {
	for _, main := range []string{"", "# comment\n", "---\n", "{}", "null", "node: {name: a}"} {
		if _, found := configtest.Load(main, configtest.Base); found.Err() == nil {
			t.Errorf("main file %q passed", main)
		}
	}
	for end := range len(configtest.Base) - 1 {
		if _, found := configtest.Load(configtest.Base[:end]); found.Err() == nil {
			t.Errorf("%q passed", configtest.Base[:end])
		}
	}
	if c, found := decode.Load(); c == nil || found.Err() == nil {
		t.Error("no source at all passed")
	}
}

func TestNothingQuotesASecret(t *testing.T) {
	const planted = "Pl4ntedS3cret"
	for _, spelling := range []string{"%s", "*%s", "&%s", "!%s", "!!%s x", "{%s}", "{%s: x}", "[%s]", "@%s", `"%s`,
		`"\%s"`, "%s: x", "|%s", "%%%s", "{env: %s!}", "{keyVault: %s}"} {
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
	for _, form := range []string{"%s", "cloudProvider: {config: {aadClientSecret:%s}}",
		"cloudProvider: {config: {aadClientSecret: a,%s}}", "credentials: {clientKey=%s: }"} {
		assertHidden(t, planted, fmt.Sprintf(form, planted))
	}
}

func assertHidden(t *testing.T, planted, layer string) {
	t.Helper()
	c, found := configtest.Load(configtest.Base, layer)
	shown := fmt.Sprintf("%v %s %s", found, must.Value(c.View().YAML()), must.Value(c.View().JSON()))
	if !strings.Contains(layer, "Secrt") {
		shown += fmt.Sprintf("%+v %#v %s", c, c, must.Value(json.Marshal(c)))
	}
	if strings.Contains(shown, planted) {
		t.Errorf("%q shows its secret: %s", layer, shown)
	}
}

func TestLoadConcealsOnlySecrets(t *testing.T) {
	cert, key := configtest.RandomPEM("CERTIFICATE"), configtest.RandomPEM("PRIVATE KEY")
	_, found := decode.Load(decode.Layer("code", &config.NodeConfig{
		Cluster:     config.Cluster{APIServer: "https://a", CA: config.Literal(cert)},
		Credentials: config.Credentials{ClientCert: config.Literal(cert + key), ClientKey: config.Literal(cert + key)},
		Proxy: config.Proxy{HTTP: config.Literal("http://open.example.com:3128"),
			HTTPS: config.Literal("http://me:pr0xy%21pass@example.com")},
		CloudProvider: config.CloudProvider{Config: map[string]config.CloudSetting{
			"aadClientSecret": {Value: config.Literal("cl1ent-s3cret")},
		}},
	}))
	configtest.Findings(t, found)
	for _, public := range []string{cert, "http://open.example.com:3128"} {
		configtest.Equal(t, public, secret.Redact(public))
	}
	for _, hidden := range []string{key, "pr0xy!pass", "cl1ent-s3cret"} {
		configtest.Equal(t, secret.Mask, secret.Redact(hidden))
	}
}

func TestSizeLimits(t *testing.T) {
	bomb := "a0: &a0 [xxxxxxxx]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d, *a%[2]d]\n", i, i-1)
	}
	atLimit := configtest.Base + "#" + strings.Repeat("x", plaintext.MaxSize-len(configtest.Base)-1)
	configtest.MustLoad(t, atLimit)
	for name, data := range map[string]string{
		"plain": atLimit + "x", "gzip": strings.Repeat(configtest.Gzipped(atLimit), 200), "aliases": bomb,
		"long aliases": "a: &a " + strings.Repeat("x", plaintext.MaxSize/4) + "\nb: [*a, *a, *a, *a]",
	} {
		t.Run(name, func(t *testing.T) {
			_, found := configtest.Load(data)
			configtest.ErrorHas(t, found.Err(), "limit of 4 MiB")
			configtest.Equal(t, 1, len(found))
		})
	}
	_, found := configtest.Load(configtest.Base, strings.Repeat("[", 100)+strings.Repeat("]", 100))
	configtest.ErrorHas(t, found.Err(), "levels deep")
}

func TestNoFindingQuotesTheRestOfASecretThatYAMLCutUp(t *testing.T) {
	const planted = "Pl4ntedS3cret"
	const join = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: JoinConfiguration\n"
	inBraces := []string{
		"ab,@", ",@", "null,@", "ab, @", "ab,@,@", "ab,@: x,@: y", "ab,@-1: x", "ab,@=1", "ab,@:", "ab,@: {x}",
		"ab,@: [x, {y}]", "ab,@: (secret)", "ab,x,@-: y", "ab,x: y,@-: z", "ab,? @", "{ab},@-: x", "ab,<<: {@-: x}",
	}
	onLines := []string{"ab\n>@-: x", "ab\n>@:", "ab\n@: x", "|\n> ab\n@: x", "ab\n>@: {x}\n>@: y", "ab\n---\n@: x"}
	for form, secrets := range map[string][]string{
		"hooks: [{name: a, command: [a], secretEnv: {A: %s}}]":          inBraces,
		"hooks: [{name: a, command: [a], secretEnv: {A:%s}}]":           inBraces[:2],
		"hooks: [{name: a, command: [a], secretEnv: {%s}}]":             {"@", "@!: x", "A=ab,@"},
		"files: [{path: /a, secret: %s}]":                               inBraces,
		"files: [{secret: a, path: /a, secret: %s}]":                    inBraces,
		"containerd: {registries: {a.io: {username: a, password: %s}}}": inBraces,
		"containerd: {registries: {a.io: {username: a, pasword: %s}}}":  inBraces,
		"cloudProvider: {config: {aadClientSecret: %s}}":                inBraces,
		"cloudProvider: {config: {aadClientSecrt: %s}}":                 inBraces,
		"cloudProvider: {clientCert: %s}":                               inBraces,
		"proxy: {https: http://me:%s}":                                  inBraces,
		"controlPlane: {etcd: {members: [{peerKey: %s}]}}":              inBraces,
		join + "discovery: {bootstrapToken: {token: %s}}":               inBraces,
		join + "discovery:\n    tlsBootstrapToken: %s":                  onLines,
		"hooks:\n- name: a\n  command: [a]\n  secretEnv:\n    A: %s":    onLines,
		"cloudProvider:\n  config:\n    aadClientSecret: %s":            onLines,
		"credentials:\n    clientKey: %s":                               onLines,
	} {
		for _, text := range secrets {
			layer := fmt.Sprintf(form, strings.NewReplacer("@", planted, "\n>", "\n    ").Replace(text))
			_, found := decode.Load(decode.Source{Data: []byte(configtest.Base)},
				decode.Source{Name: "f", Data: []byte(layer), Exposed: true})
			if shown := fmt.Sprint(found); len(found) == 0 || strings.Contains(shown, planted) {
				t.Errorf("%q gives %s", layer, shown)
			}
		}
	}
}

func TestKeysNearASecretAreStillPlaced(t *testing.T) {
	const registry = "containerd:\n registries:\n  a.io:\n   username: a\n   password: b\n"
	for _, test := range [][2]string{
		{"hooks: [{name: a, command: [a], secretEnv: {A: ab,cd}}]",
			"1: hooks[0].secretEnv: has an unknown key with no value"},
		{registry + "   zzzzz: 1", `6: containerd.registries["a.io"].(hidden): unknown field`},
		{registry + "   mirors: []", `6: containerd.registries["a.io"].mirors: unknown field; did you mean`},
		{registry + "node:\nnode:", "7: node: is a duplicate"},
		{registry + "   password: c", `6: containerd.registries["a.io"].password: is a duplicate`},
		{registry + "   ca: {env: A}\n   zzzzz: 1", `7: containerd.registries["a.io"].zzzzz: unknown field`},
		{registry + "  b.io: {username: a}", `6: containerd.registries["b.io"]: needs both`},
		{"credentials: {clientKey: {env: A}, zzzzz: 1}", "1: credentials.zzzzz: unknown field"},
	} {
		layer, want := test[0], test[1]
		_, found := configtest.Load(configtest.Base, layer)
		configtest.Findings(t, found, "error: 1.yaml:"+want)
	}
}

func TestLoadingGrowsInProportion(t *testing.T) {
	allocations := func(n int) float64 {
		var registries, hooks strings.Builder
		for i := range n {
			fmt.Fprintf(&registries, "    r%d.example.com: {username: me, password: password-%[1]d}\n", i)
			fmt.Fprintf(&hooks, "- {name: h%d, command: [a], secretEnv: {A: secret-%[1]d}}\n", i)
		}
		layer := "containerd:\n  registries:\n" + registries.String() + "hooks:\n" + hooks.String()
		return testing.AllocsPerRun(1, func() { configtest.MustLoad(t, configtest.Base, layer) })
	}
	if small, large := allocations(200), allocations(1600); large > 9*small {
		t.Errorf("8 times the registries and hooks take %.1f times the allocations", large/small)
	}
}
