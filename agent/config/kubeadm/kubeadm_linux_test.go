package kubeadm_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/test/configtest"
	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

// isolated runs a program with no network: kubeadm's defaulting may look things up.
func isolated(t *testing.T, program string, args ...string) (output string, succeeded bool) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
	}
	out, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		lab.Unavailable(t, "needs a network namespace for %s: %v", program, err)
	}
	return string(out), err == nil
}

func TestWhatKubeadmPrintsLoads(t *testing.T) {
	for _, version := range []string{"1.17.5", "1.24.3", "1.34.3"} {
		t.Run(version, func(t *testing.T) {
			printed, ok := isolated(t, lab.KubernetesBinary(t, version, "kubeadm"), "config", "print", "join-defaults")
			if !ok {
				t.Fatal(printed)
			}
			configtest.Equal(t, &config.BootstrapTokenDiscovery{
				Token: config.Literal(configtest.Token), APIServerEndpoint: "kube-apiserver:6443", UnsafeSkipCAVerification: true,
			}, configtest.MustLoad(t, printed).Discovery.BootstrapToken)
		})
	}
}

func TestDiscoveryAgreesWithKubeadm(t *testing.T) {
	kubeadm := lab.KubernetesBinary(t, "1.34.3", "kubeadm")
	dir := t.TempDir()
	kubeconfig := configtest.WriteFile(t, dir, "cluster.conf", "{}")
	expand := strings.NewReplacer(
		"TOKEN", "token: "+configtest.Token, "SERVER", "apiServerEndpoint: 'a:6443'", "PIN",
		"caCertHashes: ['"+configtest.Pin+"']",
		"SKIP", "unsafeSkipCAVerification", "PATH", kubeconfig, "TLS", "tlsBootstrapToken: "+configtest.Token,
	)
	// kubeadm accepts these, and then fails or hangs when it joins.
	const stricter = "stricter: "
	for _, section := range []string{
		"{}", "null", "[]", "{TLS}", "{bootstrapToken: {}}", "{file: {}}", "{bootstrapToken: null, file: null}",
		"{bootstrapToken: {TOKEN, SERVER, PIN}}",
		"{bootstrapToken: {TOKEN, SERVER, PIN}, TLS}",
		"{bootstrapToken: {TOKEN, SERVER, PIN}, file: null, tlsBootstrapToken: ''}",
		"{bootstrapToken: {TOKEN, SERVER, PIN}, file: {kubeConfigPath: PATH}}",
		"{bootstrapToken: {TOKEN, SERVER, PIN}, file: {}}",
		"{bootstrapToken: {TOKEN, SERVER, PIN}, tlsBootstrapToken: short}",
		"{bootstrapToken: {TOKEN, SERVER, PIN}, timeout: 1m}",
		"{bootstrapToken: {TOKEN, SERVER, PIN, extra: 1}}",
		"{bootstrapToken: {TOKEN, TOKEN, SERVER, PIN}}",
		"{bootstrapToken: {TOKEN, SERVER}}",
		"{bootstrapToken: {TOKEN, SERVER, caCertHashes: []}}",
		"{bootstrapToken: {TOKEN, SERVER, caCertHashes: '" + configtest.Pin + "'}}",
		"{bootstrapToken: {TOKEN, SERVER, SKIP: true}}",
		"{bootstrapToken: {TOKEN, SERVER, SKIP: yes}}",
		"{bootstrapToken: {TOKEN, SERVER, SKIP: false}}",
		"{bootstrapToken: {TOKEN, SERVER, SKIP: 'true'}}",
		"{bootstrapToken: {TOKEN, SERVER, PIN, SKIP: ''}}",
		"{bootstrapToken: {TOKEN, SERVER, PIN, SKIP: true}}",
		"{bootstrapToken: {TOKEN, PIN}}",
		"{bootstrapToken: {SERVER, PIN}}",
		"{bootstrapToken: {SERVER, PIN}, TLS}",
		"{bootstrapToken: {token: ABCDEF.0123456789ABCDEF, SERVER, PIN}}",
		"{bootstrapToken: {token: abcdefx0123456789abcdef, SERVER, PIN}}",
		"{bootstrapToken: {token: '" + configtest.Token + " ', SERVER, PIN}}",
		"{bootstrapToken: {TOKEN, PIN, apiServerEndpoint: a}}",
		"{bootstrapToken: {TOKEN, PIN, apiServerEndpoint: 'https://a:6443'}}",
		"{bootstrapToken: {TOKEN, PIN, apiServerEndpoint: '2001:db8::1:6443'}}",
		"{bootstrapToken: {TOKEN, PIN, apiServerEndpoint: '[2001:db8::1]:6443'}}",
		"{bootstrapToken: {TOKEN, PIN, apiServerEndpoint: ['a:6443']}}",
		stricter + "{bootstrapToken: {TOKEN, PIN, apiServerEndpoint: 'a:99999'}}",
		stricter + "{bootstrapToken: {TOKEN, SERVER, caCertHashes: [md5]}}",
		"{file: {kubeConfigPath: PATH}}",
		"{file: {kubeConfigPath: 'file://PATH'}, TLS}",
		"{file: {kubeConfigPath: PATH}, tlsBootstrapToken: short}",
		"{file: {kubeConfigPath: PATH.missing}}",
		"{file: {kubeConfigPath: 'https://a/cluster.conf'}}",
		"{file: {kubeConfigPath: 'http://a/cluster.conf'}}",
		"{file: {kubeConfigPath: ''}}",
	} {
		t.Run(section, func(t *testing.T) {
			section, isStricter := strings.CutPrefix(section, stricter)
			// With a socket named, kubeadm does not probe this machine's.
			doc := join("v1beta4",
				"nodeRegistration: {name: a, criSocket: 'unix:///none.sock'}\ndiscovery: "+expand.Replace(section)+"\n")
			said, theyAccept := isolated(t, kubeadm, "config", "validate", "--config",
				configtest.WriteFile(t, dir, "join.yaml", doc))
			c, found := decode.Load(must.Value(decode.ReadSources(filepath.Join(dir, "join.yaml")))...)
			err := append(found, c.CheckDiscoveryFile(nil)...).Err()
			if weAccept := err == nil; weAccept != (theyAccept && !isStricter) || isStricter && !theyAccept {
				t.Errorf("kubeadm: %s\nLoad: %v", said, err)
			}
		})
	}
}
