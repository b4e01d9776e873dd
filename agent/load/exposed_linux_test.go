package load

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"azure-node-agent/agent/host"

	"azure-node-agent/agent/config"
)

const otherUser = 4321

// newSharedMachine has a temporary folder that other users can enter.
func newSharedMachine(t *testing.T) *machine {
	if os.Geteuid() != 0 {
		t.Skip("only root can give files to another user")
	}
	m := newMachine(t)
	m.check(os.Mkdir(m.tmp, 0o755))
	m.check(os.Chmod(m.tmp, 0o755))
	return m
}

func (m *machine) giveAway(path string) { m.check(os.Lchown(path, otherUser, otherUser)) }

func (m *machine) wantRefusal(request Request, words string) {
	m.t.Helper()
	if _, err := m.Load(m.t.Context(), request); err == nil || !strings.Contains(err.Error(), words) {
		m.t.Errorf("got %v, want %q", err, words)
	}
}

func TestTheDaemonTakesNoChangeFromAnotherUser(t *testing.T) {
	for name, expose := range map[string]func(m *machine, dir, file string){
		"the file's owner":   func(m *machine, _, file string) { m.giveAway(file) },
		"the folder's owner": func(m *machine, dir, _ string) { m.giveAway(dir) },
		"a folder above":     func(m *machine, _, _ string) { m.giveAway(m.tmp) },
		"everyone":           func(m *machine, _, file string) { m.check(os.Chmod(file, 0o666)) },
		"a sticky folder":    func(m *machine, dir, _ string) { m.check(os.Chmod(dir, 0o777|os.ModeSticky)) },
		"a group": func(m *machine, _, file string) {
			m.check(os.Chown(file, 0, otherUser))
			m.check(os.Chmod(file, 0o660))
		},
		"a link's target": func(m *machine, _, file string) {
			m.check(os.Rename(file, m.tmp+"/target"))
			m.check(os.Symlink("../target", file))
			m.giveAway(m.tmp + "/target")
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newSharedMachine(t)
			file := m.inTmp("layers/10.yaml", joining(token))
			dir := filepath.Dir(file)
			m.check(os.Chmod(dir, 0o755))
			daemon := Request{}.ForDaemon([]string{dir}, "")
			m.valid(daemon)

			expose(m, dir, file)
			m.wantRefusal(daemon, "is read only by a run that you start")
			run := m.valid(Request{Configs: []string{dir}})
			if warnings, err := run.Exposure(); len(warnings) != 1 || err != nil {
				t.Errorf("the run says %q, %v", warnings, err)
			}
			m.write(file, joining(token)+"node: {name: changed}\n")
			m.write(dir+"/20.yaml", "node: {name: added}\n")
			m.repeat(run, run.Request)
			m.check(os.RemoveAll(dir))
			m.repeat(run, run.Request)
		})
	}
}

func TestTheDaemonTakesNoPatchFromAnotherUser(t *testing.T) {
	m := newSharedMachine(t)
	patch := m.inTmp("patches/deep/kubeletconfiguration.yaml", "maxPods: 1")
	config := m.inTmp("config.yaml", joining(token)+"kubelet: {patchDirectory: "+m.tmp+"/patches}\n")
	m.check(os.Chmod(m.tmp+"/patches", 0o755))
	m.check(os.Chmod(m.tmp+"/patches/deep", 0o755))
	m.Host.Files = host.Disk{Layout: m.Host.Layout}
	daemon := Request{}.ForDaemon([]string{config}, "")
	m.valid(daemon)

	m.giveAway(patch)
	m.wantRefusal(daemon, "is read only by a run that you start")
	run := m.valid(Request{Configs: []string{config}})
	m.write(patch, "maxPods: 2")
	m.repeat(run, run.Request)
	again := m.valid(Request{}.After(run.Request, true))
	if got := again.Config.Kubelet.Patches["kubeletconfiguration.yaml"]; got != "maxPods: 2" {
		t.Errorf("a repeat that someone asked for has the patch %q", got)
	}
}

func TestAnExposedConfigCountsAgainOnceItIsRoots(t *testing.T) {
	m := newSharedMachine(t)
	file := m.inTmp("mine.yaml", joining(token))
	m.giveAway(file)
	run := m.valid(Request{Configs: []string{file}})
	if m.holds(run.Request.WithoutToken(), token) {
		t.Error("the copy keeps the token of a node that has joined")
	}
	m.write(file, joining(token)+"node: {name: changed}\n")
	m.check(os.Chown(file, 0, 0))
	if got := m.valid(m.stored(run.Request)).Config.Node.Name; got != "changed" {
		t.Errorf("the name is %q", got)
	}
}

func TestTheDaemonTakesNoChangeFromANamedFile(t *testing.T) {
	m := newSharedMachine(t)
	named := config.Value{File: m.inTmp("content", "first")}
	file := m.inTmp("config.yaml", joining(token)+fmt.Sprintf("files: [{path: /a, content: {file: %s}}]\n", named.File))
	m.giveAway(named.File)
	unkept := m.valid(Request{}.ForDaemon([]string{file}, ""))
	if _, err := m.resolve(unkept, named); err == nil || !strings.Contains(err.Error(), "user 4321 can write") {
		t.Errorf("with no run before it, the daemon gets %v", err)
	}

	run := m.valid(Request{Configs: []string{file}})
	m.wantValue(run, named, "first")
	m.write(named.File, "second")
	m.wantValue(m.repeat(run, run.Request), named, "first")
	// To read this would block.
	m.check(os.Remove(named.File))
	m.check(syscall.Mkfifo(named.File, 0o600))
	m.giveAway(named.File)
	m.wantValue(m.repeat(run, run.Request), named, "first")
}

func TestAConfigInTmpIsNotReplacedAfterAReboot(t *testing.T) {
	m := newSharedMachine(t)
	file := m.inTmp("config.yaml", joining(token))
	run := m.valid(Request{Configs: []string{file}})
	m.reboot()
	m.inTmp("config.yaml", joining(token)+"node: {name: planted}\n")
	m.giveAway(m.tmp)
	m.repeat(run, run.Request)
}

func TestWhatOthersCannotChangeIsFollowed(t *testing.T) {
	m := newSharedMachine(t)
	// Nobody else can enter the folder.
	closed := m.inTmp("closed/config.yaml", joining(token)+"files: [{path: /a, content: {file: /dev/null}}]\n")
	m.giveAway(closed)
	m.wantValue(m.valid(Request{}.ForDaemon([]string{closed}, "")), config.Value{File: "/dev/null"}, "")

	m.check(os.Link(closed, m.tmp+"/link"))
	m.wantRefusal(Request{}.ForDaemon([]string{closed}, ""), "user 4321 can write")
	m.check(os.Remove(m.tmp + "/link"))

	// The agent gave this one away itself.
	key := config.Value{File: m.inTmp("etcd.key", "key")}
	m.giveAway(key.File)
	m.Host.Managed = []string{key.File}
	for layer, followed := range map[string]bool{
		"controlPlane: {etcd: {peerKey: {file: %s}}}": true, "files: [{path: /a, content: {file: %s}}]": false,
	} {
		m.write(closed, joining(token)+fmt.Sprintf(layer, key.File))
		loaded, err := m.Load(t.Context(), Request{}.ForDaemon([]string{closed}, ""))
		m.check(err)
		if _, err := m.resolve(loaded, key); followed != (err == nil) {
			t.Errorf("with %s: %v", layer, err)
		}
	}
}

func TestHooksInheritNoSecretVariable(t *testing.T) {
	m := newMachine(t)
	loaded := m.valid(Request{Configs: []string{m.inTmp("config.yaml", joining("{env: TOKEN}")+`
proxy: {http: {env: HTTP_PROXY}, https: {env: HTTPS_PROXY}}
files: [{path: /a, content: {env: CONTENT}}]
hooks: [{name: a, command: [a], secretEnv: {OWN: {env: FOR_A}}}]
`)}})
	harmless := []string{"PATH=/bin", "HTTP_PROXY=http://proxy.example", "CA_PRIVATE_KEY=a"}
	environ := slices.Concat(harmless, []string{
		"TOKEN=a", "CONTENT=a", "FOR_A=a", "HTTPS_PROXY=http://u:p@proxy.example", "https_proxy=http://u:p@proxy.example",
	})
	if got := loaded.Request.WithoutSecretVariables(environ, loaded.Config); !slices.Equal(got, harmless) {
		t.Errorf("got %q", got)
	}
	loaded.Request.Kept[cseKey] = saved{Once: true}
	if got := loaded.Request.WithoutSecretVariables(environ, loaded.Config); !slices.Equal(got, harmless[:2]) {
		t.Errorf("under aks-engine, got %q", got)
	}
}
