package host

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestAnEnvironmentFileIsReadAsSystemdReadsIt(t *testing.T) {
	got := ParseEnvironmentFile([]byte("# A=comment\n; B=comment\nexport C=shell\n PLAIN = --a=\"x y\" --b  \r\n" +
		"DOUBLE=\"--a \\\n--b=\\\"\\$x\\n\"\nSINGLE='one\nD=\\two'\nLONG=--a \\\n  --b\nEMPTY=\nTWICE=1\nTWICE=2"))
	want := map[string]string{
		"PLAIN": `--a="x y" --b`, "DOUBLE": `--a --b="$x\n`, "SINGLE": "one\nD=\\two", "LONG": "--a   --b",
		"EMPTY": "", "TWICE": "2",
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAServicesCommandFollowsItsDropIns(t *testing.T) {
	root := t.TempDir()
	for path, content := range map[string]string{
		"/usr/lib/systemd/system/kubelet.service":             "[Service]\nExecStart=/bin/false\n",
		"/usr/lib/systemd/system/kubelet.service.d/10-a.conf": "[Service]\nEnvironment=HIDDEN=--hidden\n",
		"/etc/systemd/system/kubelet.service.d/10-a.conf": `[Service]
Environment="A=--a=1 --b=2" B=--lost ROOT=/data
EnvironmentFile=-/etc/sysconfig/kubelet
EnvironmentFile=-/missing
ExecStart=
ExecStart=/usr/bin/kubelet $A \
# $A
  $B $HIDDEN --root-dir=${ROOT}/kubelet --high=85%%
`,
		"/etc/systemd/system/kubelet.service.d/20-b.conf.bak": "[Service]\nExecStart=\n",
		"/etc/sysconfig/kubelet":                              `B=--c='x y'`,
	} {
		path = filepath.Join(root, path)
		if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(content), 0o644) != nil {
			t.Fatalf("cannot write %s", path)
		}
	}
	node := Host{Layout: LayoutOf(Linux), Files: Disk{Layout: LayoutOf(Linux), Root: root}}.View()
	want := []string{"/usr/bin/kubelet", "--a=1", "--b=2", "--c=x y", "--root-dir=/data/kubelet", "--high=85%"}
	if got := node.CommandOf(t.Context(), "kubelet"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := node.CommandOf(t.Context(), "missing"); got != nil {
		t.Errorf("a service with no unit runs %q", got)
	}
}

func FuzzArgumentsComeBackFromAnEnvironmentFile(f *testing.F) {
	f.Add(`--a="x y"`, "'$b\\\n`")
	f.Add("", "A=\"1\nB='")
	f.Fuzz(func(t *testing.T, first, second string) {
		ParseEnvironmentFile([]byte(first))
		args := []string{first, second}
		if both := first + " " + second; !utf8.ValidString(both) || strings.Contains(both, "\r\n") {
			return
		}
		read := ParseEnvironmentFile(EnvironmentFile(map[string]string{"ARGS": joinWords(args)}))
		if got := SplitWords(read["ARGS"]); !slices.Equal(got, args) {
			t.Errorf("%q came back as %q", args, got)
		}
	})
}
