package load

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"

	"azure-node-agent/agent/config/decode"
)

// Each section is a line of config. A % and a letter stand for a secret: Text, Key, Certificate
// or Bootstrap token.
var (
	waysIn = []string{
		`discovery: {bootstrapToken: {apiServerEndpoint: "h:1", unsafeSkipCAVerification: true, token: %B}}`,
		`discovery: {file: {kubeConfigPath: "https://s.test/c?sig=%t"}, tlsBootstrapToken: %B}`,
		"cluster: {apiServer: 'https://h:1', ca: {file: /ca}}\ncredentials: {clientCert: %C, clientKey: %K}",
		"role: control-plane\ncluster: {apiServer: 'https://h:1', ca: %C, apiServerCert: %C}\n" +
			"controlPlane: {caKey: %K, apiServerKey: %K, admin: {cert: %C, key: %K}, " +
			"aggregation: {enabled: true, ca: %C, cert: %C, key: %K}, etcd: {serverCert: %C, serverKey: %K, " +
			"clientCert: %C, clientKey: %K, members: [{name: a, address: 192.0.2.1, peerCert: %C, peerKey: %K}, " +
			"{name: b, address: 192.0.2.2, peerCert: %C, peerKey: %K}]}}",
	}
	sections = []string{
		`cloudProvider: {clientCert: %T, config: {aadClientId: id, aadClientSecret: %T, mine: {deep: [{password: %T}, 1]}}}`,
		`proxy: {http: "http://user:%t@p.test:1", https: "http://p.test:2"}`,
		`containerd: {registries: {a.test: {username: u, password: %T}, b.test: {username: u, password: %T}}, ` +
			`config: {x: {headers: {X-Key: [%T]}, url: "https://u:%t@x.test", n: 1.50, empty: {}}}}`,
		`kubelet: {flags: {--manifest-url-header: %T, --v: "2"}, config: {staticPodURLHeader: {a: [%T]}, maxPods: 9}}`,
		`files: [{path: /a, secret: %T}, {path: /b, content: %K}, {path: /c, mode: "0600", secret: %T}, ` +
			`{path: /d, content: shown}, {path: /e, secret: {keyVault: "https://v.test/secrets/e"}}]`,
		`hooks: [{name: a, command: [x], secretEnv: {A: %T, B: %T}}, {name: b, command: [x], secretEnv: {A: %T}}]`,
		`node: {labels: {a: "true", b: "010"}}`,
	}
	awkward = []string{"", " ", "\n", "\n\n", ": #", "\t'\"\\", "é😀", "\r\n", "\n  x\n"}
)

// plant fills a template with new secrets, and returns a telling part of each.
func plant(random *rand.Rand, template string) (text string, planted []string) {
	text = regexp.MustCompile(`%[TtKCB]`).ReplaceAllStringFunc(template, func(kind string) string {
		mark := fmt.Sprintf("%016x", random.Uint64())
		value := mark
		switch kind {
		case "%T":
			value = awkward[random.IntN(len(awkward))] + mark + awkward[random.IntN(len(awkward))]
		case "%K", "%C":
			value = block(map[string]string{"%K": "PRIVATE KEY", "%C": "CERTIFICATE"}[kind], mark)
			mark = strings.Split(value, "\n")[1]
		case "%B":
			value = "abcdef." + mark
		}
		planted = append(planted, mark)
		if kind == "%t" {
			return value
		}
		quoted, _ := json.Marshal(value)
		return string(quoted)
	})
	return text, planted
}

func (m *machine) defaults(text string) Loaded {
	m.t.Helper()
	m.onNode(m.Host.Paths.ConfigFile, text)
	return m.valid(Request{})
}

func (m *machine) revision(request Request, revision Revision, fallback Secrets) Loaded {
	m.t.Helper()
	loaded, err := m.LoadRevision(m.t.Context(), m.stored(request), revision, fallback)
	m.check(err)
	m.check(loaded.Findings.Err())
	if got := revisionOf(loaded); got != revision {
		m.t.Errorf("revision %v loads as %v", revision, got)
	}
	return loaded
}

func (m *machine) wantSame(got, want Loaded) {
	m.t.Helper()
	gotText, err := got.Config.Snapshot(nil)
	m.check(err)
	wantText, err := want.Config.Snapshot(nil)
	m.check(err)
	if string(gotText) != string(wantText) {
		m.t.Fatalf("the config is\n%s\nwant\n%s", gotText, wantText)
	}
}

func TestRevisionsOfDrawnConfigs(t *testing.T) {
	m, names := newMachine(t), map[string]string{}
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		lines := []string{waysIn[random.IntN(len(waysIn))]}
		for _, section := range sections {
			if random.IntN(2) == 0 {
				lines = append(lines, section)
			}
		}
		template := strings.Join(lines, "\n")
		text, planted := plant(random, header+template)
		first := m.defaults(text)
		revision, secrets := first.Revision()
		for _, mark := range planted {
			if strings.Contains(revision.Config, mark) {
				t.Fatalf("seed %d: %s is in\n%s", seed, mark, revision.Config)
			}
		}
		_, findings := decode.Load(decode.Source{Name: "revision", Data: []byte(revision.Config)})
		m.check(findings.Err())
		if other, seen := names[revision.Name]; seen && other != template || len(revision.Name) != 10 {
			t.Fatalf("seed %d: %s also names\n%s", seed, revision.Name, other)
		}
		names[revision.Name] = template
		m.wantSame(m.revision(first.Request, revision, nil), first)
		m.wantSame(m.repeat(first, m.piped(text).Request), first)

		// The same settings with new secrets, in another order and in layers.
		random.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
		text, _ = plant(random, header+"sysctls: {a: b}\n---\nsysctls: {a: null}\n"+strings.Join(lines, "\n---\n"))
		rotated := m.defaults(text)
		if got := revisionOf(rotated).Name; got != revision.Name {
			t.Fatalf("seed %d: a rotation turns %s into %s", seed, revision.Name, got)
		}
		rotated.Config.Sysctls = nil
		m.wantSame(m.revision(rotated.Request, revision, secrets), rotated)

		m.onNode(m.Host.Paths.ConfigFile, text+"\nunknown: field")
		if fromFallback := m.revision(rotated.Request, revision, secrets); first.Config.Discovery == nil {
			m.wantSame(fromFallback, first)
		}
	}
}

func TestSettingsBesideSecretsMakeARevision(t *testing.T) {
	m, names := newMachine(t), map[string]string{}
	for _, setting := range []string{
		"",
		`proxy: {http: "http://u:p@a.test"}`,
		`proxy: {http: "http://u:p@b.test"}`,
		`files: [{path: /a, secret: x}]`,
		`files: [{path: /a, secret: {file: /x}}]`,
		`files: [{path: /a, secret: {file: /y}}]`,
		fmt.Sprintf("trustedCAs: [%q]", "a comment\n"+block("CERTIFICATE", "a")),
		fmt.Sprintf("trustedCAs: [%q]", "a comment\n"+block("CERTIFICATE", "b")),
		`containerd: {config: {a: {}}}`,
		`containerd: {config: {a: 1}}`,
		`containerd: {config: {a: "1"}}`,
	} {
		name := revisionOf(m.defaults(joining(token) + setting)).Name
		if other, seen := names[name]; seen {
			t.Errorf("%q and %q are both %s", setting, other, name)
		}
		names[name] = setting
	}
}

func TestASecretGoesOnlyToItsOwner(t *testing.T) {
	m := newMachine(t)
	revision, secrets := m.defaults(joining(token) + `
files: [{path: /a, secret: old-a}, {path: /b, secret: old-b}]
hooks: [{name: a, command: [x], secretEnv: {S: old-a}}, {name: b, command: [x], secretEnv: {S: old-b}}]
containerd: {registries: {r.test: {username: a, password: old-a}}}
cloudProvider: {config: {aadClientId: a, aadClientSecret: old-a}}`).Revision()
	today := m.defaults(strings.Replace(joining(token), "h:1", "other:1", 1) + `
files: [{path: /b, secret: new-b}]
hooks: [{name: b, command: [x], secretEnv: {S: new-b}}]
containerd: {registries: {r.test: {username: b, password: new-b}}}
cloudProvider: {config: {aadClientId: b, aadClientSecret: new-b}}`)

	back := m.revision(today.Request, revision, secrets)
	cfg := back.Config
	m.wantValue(back, cfg.Files[0].Secret, "old-a")
	m.wantValue(back, cfg.Files[1].Secret, "new-b")
	m.wantValue(back, cfg.Hooks[0].SecretEnv["S"], "old-a")
	m.wantValue(back, cfg.Hooks[1].SecretEnv["S"], "new-b")
	m.wantValue(back, cfg.Containerd.Registries["r.test"].Password, "old-a")
	m.wantValue(back, cfg.CloudProvider.Config["aadClientSecret"].Value, "old-a")
	if got, err := m.resolve(back, cfg.Discovery.BootstrapToken.Token); err == nil {
		t.Errorf("another cluster's token %s is used", got)
	}

	_, err := m.LoadRevision(t.Context(), today.Request, revision, nil)
	for _, field := range []string{"files[0].secret", "hooks[0].secretEnv.S", "cloudProvider.config.aadClientSecret"} {
		if !strings.Contains(fmt.Sprint(err), field) {
			t.Errorf("with no fallback, %v does not name %s", err, field)
		}
	}
}

func TestARevisionOutlivesTheRunThatGaveItsValues(t *testing.T) {
	m := newMachine(t)
	t.Setenv("GIVEN", "by the run")
	file := m.inTmp("secret", "\xff\x00")
	revision, secrets := m.piped(joining(token) +
		"files: [{path: /a, secret: {env: GIVEN}}, {path: /b, secret: {file: " + file + "}}]").Revision()
	m.check(os.Unsetenv("GIVEN"))
	m.reboot()

	back := m.revision(Request{}.ForDaemon(nil, ""), revision, secrets)
	m.wantValue(back, back.Config.Files[0].Secret, "by the run")
	m.wantValue(back, back.Config.Files[1].Secret, "\xff\x00")
	if inputs := strings.Join(back.Inputs, " "); !strings.Contains(inputs, file) || !strings.Contains(inputs, "config.d") {
		t.Errorf("the inputs are %s", inputs)
	}
	m.inTmp("secret", "rotated")
	m.wantValue(m.revision(back.Request, revision, secrets), back.Config.Files[1].Secret, "rotated")
}

// Nodes of one pool run different versions of the agent, and must agree on the name.
func TestRevisionNamesAreFixed(t *testing.T) {
	m := newMachine(t)
	for template, want := range map[string]string{
		waysIn[0]: "cdaa639a23",
		waysIn[1] + "\n" + strings.Join(sections[:3], "\n"): "ab931e1fa8",
		waysIn[3] + "\n" + strings.Join(sections[3:], "\n"): "b4e1a06f73",
	} {
		text, _ := plant(rand.New(rand.NewPCG(1, 0)), header+template)
		if got := revisionOf(m.defaults(text)).Name; got != want {
			t.Errorf("the name is %s, want %s", got, want)
		}
	}
}

func TestAnUnknownKeyOfAzureJSONIsConfigUnlessItLooksSecret(t *testing.T) {
	m := newMachine(t)
	for setting, isConfig := range map[string]bool{
		`newLimit: 1%s`: true, `newMode: mode%s`: true, `newMap: {a: [b%s]}`: true, `keyCount: 1%s`: true,
		`newPassword: a%s`: false, `accountKey: a%s`: false, `newMap: {a: [{clientSecret: b%s}]}`: false,
		`newURL: "https://u:p%s@a.test"`: false, `store: "Name=a;AccountKey=b%s"`: false,
		`join: abcdef.0123456789abcde%s`: false,
	} {
		with := func(end string) Revision {
			return revisionOf(m.defaults(joining(token) + "cloudProvider: {config: {" + fmt.Sprintf(setting, end) + "}}"))
		}
		if first, second := with("1"), with("2"); (first != second) != isConfig {
			t.Errorf("%s gives %v, and then %v", setting, first, second)
		}
	}
}

func TestAPrivateKeyInBase64IsInNoRevision(t *testing.T) {
	key := base64.StdEncoding.EncodeToString([]byte(block("PRIVATE KEY", "a")))
	revision := revisionOf(newMachine(t).defaults(joining(token) + "cloudProvider: {config: {pem: " + key + "}}"))
	if strings.Contains(revision.Config, key) {
		t.Error(revision.Config)
	}
}

func TestARollbackOutlivesTextThatNoLongerLooksSecret(t *testing.T) {
	m := newMachine(t)
	earlier := revisionOf(m.defaults(joining(token) + "cloudProvider: {config: {newMode: passthrough}}"))
	today := m.defaults(joining(token) + "cloudProvider: {config: {newMode: direct}}")
	back, err := m.LoadRevision(t.Context(), today.Request, earlier, nil)
	m.check(err)
	m.wantSame(back, today)
}

func TestNodesWithTheirOwnLayersAgreeOnAnEdit(t *testing.T) {
	m := newMachine(t)
	edit := func(from, to, own string) string {
		with := func(pool string) Revision { return revisionOf(m.defaults(joining(token) + pool + "\n---\n" + own)) }
		return with(to).EditFrom(with(from))
	}
	const good, bad = `sysctls: {a: "1", b: "1", c: "1"}`, `sysctls: {a: "2", c: "1", d: "1"}`
	want := edit(good, bad, "")
	for _, own := range []string{`kubelet: {flags: {--v: "4"}}`, `sysctls: {c: "9"}`} {
		if got := edit(good, bad, own); got != want {
			t.Errorf("beside %s the edit is %s, want %s", own, got, want)
		}
	}
	if none := edit(good, good, ""); none != "" {
		t.Errorf("no edit is %s", none)
	}
	for name, other := range map[string]string{
		"the way back": edit(bad, good, ""),
		"a part of it": edit(good, `sysctls: {a: "2", b: "1", c: "1"}`, ""),
		"more than it": edit(good, `sysctls: {a: "2", c: "1", d: "1", e: "1"}`, ""),
	} {
		if other == want {
			t.Errorf("%s is the same edit", name)
		}
	}
}
