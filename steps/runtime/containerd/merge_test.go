//go:build linux

package containerd

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/secret"
	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

const (
	mainPath = "/etc/containerd/config.toml"
	v2       = "version = 2\n"
	v3       = "version = 3\n"
	imports  = "imports = ['conf.d/*.toml', '/etc/containerd/config.toml']\n"
	cri      = `plugins."io.containerd.grpc.v1.cri".`
	runtime  = `plugins."io.containerd.cri.v1.runtime".`
	images   = `plugins."io.containerd.cri.v1.images".`
	systemd  = "containerd.runtimes.runc = {runtime_type = 'io.containerd.runc.v2', options = {SystemdCgroup = true}}\n"
	// offline is the release of a folder, which has no containerd to ask.
	offline = "none"
)

func filesOf(contents map[string]string) host.Files {
	node := host.Host{Layout: host.LayoutOf(host.Linux), Files: host.Blank(host.LayoutOf(host.Linux))}
	must.Do(node.Files.Mkdir("/", host.Attributes{Mode: 0o755}))
	for name, content := range contents {
		must.Do(node.MakeDirs(path.Dir(name), 0o755))
		must.Do(node.Files.WriteFile(name, []byte(content), host.Attributes{Mode: 0o644}))
	}
	return node.Files
}

// load takes a main config and the files of conf.d, named a.toml, b.toml and so on.
func load(t *testing.T, release string, contents ...string) Config {
	t.Helper()
	program, dropIns := "", map[string]string{}
	if release != offline {
		program = filepath.Join(lab.ContainerdDir(t, release), "containerd")
	}
	for i, content := range contents[1:] {
		dropIns[fmt.Sprintf("/etc/containerd/conf.d/%c.toml", 'a'+i)] = content
	}
	c, err := Load(filesOf(dropIns), program, mainPath, []byte(contents[0]))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func onEachRelease(t *testing.T, test func(t *testing.T, release string)) {
	for _, release := range append([]string{offline}, lab.ContainerdVersions...) {
		t.Run(release, func(t *testing.T) { test(t, release) })
	}
}

func other(toml string) table { return must.Value(parse("the test", []byte(toml))) }

// mergeTwice returns what containerd makes of the written file. The second merge must change nothing.
func mergeTwice(t *testing.T, release string, image []string, settings Settings) (Merged, table) {
	t.Helper()
	merged, err := load(t, release, image...).Merge(t.Context(), settings, mainPath, nil)
	if err != nil {
		t.Fatal(err)
	}
	again, err := load(t, release, image...).Merge(t.Context(), settings, mainPath, merged.Content)
	if err != nil || !bytes.Equal(again.Content, merged.Content) || again.Driver.Name != merged.Driver.Name {
		t.Errorf("the second merge: %v\n%s", err, again.Content)
	}
	written := append([]string{cmp.Or(string(merged.Content), image[0])}, image[1:]...)
	return merged, must.Value(load(t, release, written...).ask(t.Context()))
}

func assertHas(t *testing.T, effective table, lines ...string) {
	t.Helper()
	printed := string(must.Value(encode(effective)))
	for _, line := range lines {
		if !strings.Contains(printed, line+"\n") {
			t.Errorf("no %q in\n%s", line, printed)
		}
	}
}

func TestTheDriverIsTheOneThatContainerdUses(t *testing.T) {
	const refused, s, c = "refused", Systemd, Cgroupfs
	onEachRelease(t, func(t *testing.T, release string) {
		for name, test := range map[string]struct {
			image []string
			// The drivers are offline, and on containerd 1 and 2.
			drivers [3]string
			flaw    string
		}{
			"no config":  {[]string{""}, [3]string{c, c, c}, ""},
			"format 1":   {[]string{"plugins.cri." + systemd}, [3]string{s, s, c}, "config.toml has no version"},
			"format 2":   {[]string{v2 + cri + systemd}, [3]string{s, s, s}, ""},
			"lower case": {[]string{v2 + cri + strings.ToLower(systemd)}, [3]string{s, s, s}, ""},
			"another default runtime": {
				[]string{v2 + cri + systemd + cri + "containerd.default_runtime_name = 'gpu'"}, [3]string{c, c, c}, "",
			},
			"an import sets it": {[]string{v2 + imports, "", v2 + cri + systemd}, [3]string{s, s, s}, ""},
			"an import names the plugin again": {
				[]string{v2 + imports + cri + systemd, v2 + cri + "sandbox_image = 'x'"}, [3]string{c, c, s}, "",
			},
			"an older import": {[]string{v3 + imports, v2 + cri + systemd}, [3]string{s, s, s}, ""},
			"a newer import": {
				[]string{v2 + imports + cri + systemd, v3 + runtime + "enable_cdi = true"}, [3]string{c, refused, c},
				"a.toml has format 3",
			},
			"the retired switch": {[]string{v2 + cri + "systemd_cgroup = true"}, [3]string{c, c, c}, "has systemd_cgroup"},
		} {
			want := test.drivers[strings.Index("n12", release[:1])]
			if release[0] == '1' && strings.HasPrefix(test.image[0], v3) {
				continue
			} else if release == "1.6" && want == refused {
				// It takes any format for its own.
				want = s
			}
			image := load(t, release, test.image...)
			merged, err := image.Merge(t.Context(), Settings{}, mainPath, nil)
			got := merged.Driver.Name
			if errors.Is(err, ErrImage) {
				got = refused
			}
			if flaw := image.Flaw(); got != want || merged.Content != nil || !strings.Contains(flaw, test.flaw) ||
				test.flaw == "" && flaw != "" {
				t.Errorf("%s: got %q, want %q; error %v; flaw %q", name, got, want, err, flaw)
			}
		}
	})
}

func TestOneSectionWorksOnEveryImage(t *testing.T) {
	settings := Settings{
		CgroupDriver: Systemd, SandboxImage: "example.com/pause:9",
		Registries: map[string]Registry{"example.com": {
			Mirrors: []string{"https://m.example.com"}, Username: "u", Password: secret.New("a-test-password"),
		}},
		Other: other("disabled_plugins = []\n" + cri + "max_concurrent_downloads = 17\n" + cri + "cni.bin_dir = '/cni'\n" +
			cri + "stream_idle_timeout = '60s'\n" + runtime + "max_container_log_line_size = 999\n" +
			images + "discard_unpacked_layers = true\nplugins.scheduler.schedule_delay = '60s'"),
	}
	const own = "cni.conf_dir = '/own'\n"
	onEachRelease(t, func(t *testing.T, release string) {
		for name, image := range map[string][]string{
			"no config":            {""},
			"the CRI is disabled":  {`disabled_plugins = ["cri"]`},
			"format 1":             {"plugins.cri.sandbox_image = 'x'"},
			"format 2":             {v2 + cri + own},
			"format 3":             {v3 + runtime + own},
			"an overriding import": {v2 + imports, v2 + cri + own + cri + "sandbox_image = 'x'"},
			"an import disables":   {v2 + imports + cri + own, v2 + "disabled_plugins = ['io.containerd.grpc.v1.cri']"},
			"an older import":      {v3 + imports, v2 + cri + own + cri + "sandbox_image = 'x'"},
			"a newer import":       {v2 + imports, v3 + runtime + own},
		} {
			if release[0] == '1' && strings.Contains(strings.Join(image, ""), v3) {
				continue
			}
			t.Run(name, func(t *testing.T) {
				merged, effective := mergeTwice(t, release, image, settings)
				assertHas(t, effective, "SystemdCgroup = true", "runtime_type = 'io.containerd.runc.v2'",
					"= 'example.com/pause:9'", "config_path = '/etc/containerd/certs.d'", "password = 'a-test-password'",
					"max_concurrent_downloads = 17", "max_container_log_line_size = 999", "discard_unpacked_layers = true",
					"disabled_plugins = []")
				if strings.Contains(strings.Join(image, ""), own) {
					assertHas(t, effective, "conf_dir = '/own'")
				}
				if !merged.Private || merged.Driver.Name != Systemd || merged.DisablesCRI() != "" ||
					formatOf(merged.main()) < 2 {
					t.Errorf("private %t, driver %v in\n%s", merged.Private, merged.Driver, merged.Content)
				}
				if err := merged.Ignored(t.Context(), settings); err != nil {
					t.Error(err)
				}
			})
		}
	})
}

func TestAnIgnoredKeyIsRefused(t *testing.T) {
	for _, release := range lab.ContainerdVersions {
		for setting, says := range map[string]string{
			cri + "max_concurent_downloads = 1":          "max_concurent_downloads",
			cri + "enable_selinuks = false":              "enable_selinuks",
			"oom_skore = 1":                              "ignores oom_skore",
			cri + "max_concurrent_downloads = 'many'":    "refuses the merged config",
			`plugins."io.containerd.grpc.v1.kri".a = 1`:  `no plugin "io.containerd.grpc.v1.kri"`,
			"plugins.kri.a = 1":                          "needs its full name",
			cri + "use_local_image_pull = true":          "only 2",
			images + "use_local_image_pull = true":       "only 2",
			cri + "registry.configs.a.tls.ca_file = '/'": "only 1",
		} {
			_, err := load(t, release, "").Merge(t.Context(), Settings{Other: other(setting)}, mainPath, nil)
			if only, limited := strings.CutPrefix(says, "only "); limited && only == release[:1] {
				says = "<nil>"
			} else if limited {
				says = "containerd ignores"
			}
			if !strings.Contains(fmt.Sprint(err), says) {
				t.Errorf("%s, %s: got %v, want %q", release, setting, err, says)
			}
		}
	}
}

func TestTheMainFileChangesAsLittleAsWillDo(t *testing.T) {
	onEachRelease(t, func(t *testing.T, release string) {
		image := []string{v2 + imports + cri + systemd, v2 + "oom_score = 5"}
		if merged, _ := mergeTwice(t, release, image, Settings{CgroupDriver: Systemd}); merged.Content != nil {
			t.Errorf("the image said it all, and became\n%s", merged.Content)
		}
		settings := Settings{SandboxImage: "p"}
		merged, _ := mergeTwice(t, release, image, settings)
		if text := string(merged.Content); !strings.Contains(text, "conf.d") || strings.Contains(text, "oom_score") {
			t.Errorf("a harmless import did not stay:\n%s", text)
		}
		unasked := load(t, offline, image...)
		unasked.program = "/nowhere/containerd"
		if _, err := unasked.Merge(t.Context(), settings, mainPath, merged.Content); err != nil {
			t.Errorf("an unchanged config was tried again: %v", err)
		}
	})
}

func TestTheDefaultDriverIsForAnImageThatChoosesNone(t *testing.T) {
	const gpu = cri + "containerd.runtimes.gpu.runtime_type = 'io.containerd.runc.v2'\n"
	cgroupfs := cri + strings.Replace(systemd, "true", "false", 1)
	onEachRelease(t, func(t *testing.T, release string) {
		for image, switched := range map[string]int{
			"": 1, v2 + cri + "sandbox_image = 'x'": 1, v2 + gpu: 2, v2 + cgroupfs: 0,
		} {
			merged, effective := mergeTwice(t, release, []string{image}, Settings{DefaultDriver: Systemd})
			if strings.Count(string(merged.Content), "SystemdCgroup = true") != switched ||
				(driverOf(effective) == Systemd) != (switched > 0) {
				t.Errorf("%q became\n%s", image, merged.Content)
			}
		}
		merged, _ := mergeTwice(t, release, []string{""}, Settings{DefaultDriver: Systemd, Other: other(cgroupfs)})
		if merged.Driver.Name != Cgroupfs {
			t.Errorf("containerd.config chose cgroupfs, and got %s", merged.Driver.Name)
		}
	})
}

func TestTheImagesMirrorsMoveToFiles(t *testing.T) {
	const tables = cri + `registry.mirrors."docker.io".endpoint = ["a.example.com", "http://b.example.com/hub"]
` + cri + `registry.mirrors."*".endpoint = ["localhost:5000"]
` + cri + `registry.configs."a.example.com".auth.username = "kept"
` + cri + `registry.configs."a.example.com".tls = {ca_file = "/a.crt", cert_file = "/c", key_file = "/k"}`
	settings := Settings{Registries: map[string]Registry{"own.example.com": {CA: []byte("the CA")}}}
	onEachRelease(t, func(t *testing.T, release string) {
		for _, image := range [][]string{{v2 + tables}, {v2 + imports, v2 + tables}} {
			merged, effective := mergeTwice(t, release, image, settings)
			assertHas(t, effective, "config_path = '/etc/containerd/certs.d'", "username = 'kept'")
			if hostsIn(effective).any() {
				t.Errorf("the tables are still in\n%s", merged.Content)
			}
			wanted := map[string][]string{
				"docker.io":       {`[host."https://a.example.com"]`, `b.example.com/hub"]`, "override_path = true"},
				"_default":        {`[host."http://localhost:5000"]`},
				"own.example.com": {"ca = '/etc/containerd/certs.d/own.example.com/ca.crt'", "localhost:5000"},
			}
			// Containerd 2 is not asked about a plain config, and drops tls from any other.
			if release[0] != '2' || len(image) == 1 {
				wanted["a.example.com"] = []string{"ca = '/a.crt'", "client = [['/c', '/k']]"}
			}
			for name, lines := range wanted {
				got := string(merged.RegistryFiles["/etc/containerd/certs.d/"+name+"/hosts.toml"])
				if slices.ContainsFunc(lines, func(line string) bool { return !strings.Contains(got, line) }) {
					t.Errorf("%s: want %q in\n%s", name, lines, got)
				}
			}
		}
	})
}

func TestMirrorsGoInTheImagesFolderIfThatCanBeWritten(t *testing.T) {
	settings := Settings{Registries: map[string]Registry{"example.com": {Mirrors: []string{"https://m.example.com"}}}}
	merged, _ := mergeTwice(t, offline, []string{v2 + cri + "registry.config_path = '/hosts:/more'"}, settings)
	if merged.Content != nil || merged.RegistryFiles["/hosts/example.com/hosts.toml"] == nil {
		t.Errorf("the config is %q, and the files are %q", merged.Content, merged.RegistryFiles)
	}
	_, effective := mergeTwice(t, offline, []string{v2 + cri + "registry.config_path = '/usr/hosts'"}, settings)
	assertHas(t, effective, "config_path = '/etc/containerd/certs.d:/usr/hosts'")
}

// No containerd here reads format 4.
func TestFormatFourHasListenersAsPlugins(t *testing.T) {
	settings := Settings{SandboxImage: "p", Other: other("metrics.address = ':1338'\ndebug.level = 'warn'")}
	_, effective := mergeTwice(t, offline, []string{"version = 4"}, settings)
	assertHas(t, effective, "[plugins.'io.containerd.server.v1.metrics']\naddress = ':1338'", "[debug]\nlevel = 'warn'",
		"images'.pinned_images]\nsandbox = 'p'", "version = 4")
}

func TestTheStatusIsHeldAgainstTheSettings(t *testing.T) {
	running := must.Value(ParseRunning(`{"sandboxImage": "p", "cni": {"maxConfNum": 1000000, "binDir": ""}, "containerd":
		{"defaultRuntimeName": "gpu", "runtimes": {"gpu": {"options": {"SystemdCgroup": true}}, "runc": {}}}}`))
	agreeing := other(runtime + "cni = {max_conf_num = 1000000, bin_dir = '/cni'}\n" + images + "snapshotter = 'native'")
	for says, settings := range map[string]Settings{
		"<nil>":                    {CgroupDriver: Systemd, SandboxImage: "p", Other: agreeing},
		"systemd, not cgroupfs":    {CgroupDriver: Cgroupfs},
		"another sandbox_image":    {SandboxImage: "q"},
		"another cni.max_conf_num": {Other: other(cri + "cni.max_conf_num = 2")},
	} {
		if err := running.Contradicts(settings); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestReadUnit(t *testing.T) {
	const unit, dropIns = "/usr/lib/systemd/system/containerd.service", "/etc/systemd/system/containerd.service.d/"
	const byVariable = "Environment=A=b \"FILE=/usr/a.toml\"\nExecStart=-/opt/bin/containerd \\\n --config ${FILE}\n"
	for want, files := range map[string]map[string]string{
		" ":                               {},
		"/usr/bin/containerd ":            {unit: "#ExecStart=/a -c /b\nExecStart=/usr/bin/containerd\n"},
		"/opt/bin/containerd /usr/a.toml": {unit: byVariable, DropIn: "ExecStart=\nExecStart=/a --config /ours"},
		"/opt/bin/containerd /usr/b.toml": {unit: byVariable, dropIns + "1.conf": "Environment=FILE=/usr/b.toml"},
		"/opt/bin/containerd /etc/c.toml": {unit: "EnvironmentFile=-/env\n" + byVariable, "/env": `FILE="/etc/c.toml"`},
		"/bin/containerd /etc/d.toml": {
			unit: byVariable, unit + ".d/2.conf": "ExecStart=/hidden", dropIns + "3.conf.old": "ExecStart=/unread",
			dropIns + "2.conf": "ExecStart=\nExecStart=/bin/env A=b /bin/containerd -c=/etc/d.toml",
		},
	} {
		if got := ReadUnit(filesOf(files)); got.Program+" "+got.Config != want {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}
