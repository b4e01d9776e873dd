package system

import (
	"io/fs"
	"path"
	"strings"
	"testing"
	"testing/fstest"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/steps/facts"
)

// imageFiles is a file system of files by their paths.
type imageFiles struct {
	host.FileReader
	files fstest.MapFS
}

func (i imageFiles) ReadFile(name string) ([]byte, error) { return fs.ReadFile(i.files, name[1:]) }

func (i imageFiles) ReadDir(dir string) ([]string, error) {
	names, err := fs.Glob(i.files, dir[1:]+"/*")
	for n := range names {
		names[n] = path.Base(names[n])
	}
	return names, err
}

func TestLaterSysctlFiles(t *testing.T) {
	const off, on = "net.ipv4.ip_forward = 0\n", "net.ipv4.ip_forward=1\n"
	type files = map[string]string
	for name, test := range map[string]struct {
		files files
		want  string
	}{
		"sysctl.conf": {files{"etc/sysctl.conf": "# hardened\n" + off},
			"/etc/sysctl.conf:2 sets net.ipv4.ip_forward to 0, not 1"},
		"a later name":       {files{"usr/lib/sysctl.d/zz.conf": off}, "/usr/lib/sysctl.d/zz.conf:1"},
		"another spelling":   {files{"run/sysctl.d/99_a.conf": " -net/ipv4/ip_forward=0\r\n"}, "99_a.conf:1"},
		"another key for it": {files{"etc/sysctl.conf": "net.ipv4.conf.all.forwarding = 0"}, "all.forwarding to 0"},
		"the user's own":     {files{"etc/sysctl.conf": "net.ipv4.tcp_rmem = 1 2 4"}, "to 1 2 4, not 1 2 3"},
		"the same value":     {files{"etc/sysctl.conf": on + "net.ipv4.tcp_rmem = 1\t2  3"}, ""},
		"an earlier name":    {files{"etc/sysctl.d/99-cis.conf": off}, ""},
		"no .conf":           {files{"etc/sysctl.d/zz.conf.bak": off}, ""},
		"comments":           {files{"etc/sysctl.conf": "#" + off + "; " + off}, ""},
		"a hidden file":      {files{"etc/sysctl.d/zz.conf": "", "usr/lib/sysctl.d/zz.conf": off}, ""},
		"put right later":    {files{"etc/sysctl.d/zy.conf": off, "usr/lib/sysctl.d/zz.conf": on}, ""},
	} {
		image := imageFiles{files: fstest.MapFS{}}
		for file, content := range test.files {
			image.files[file] = &fstest.MapFile{Data: []byte(content)}
		}
		steps := Steps{Given: facts.Given{Options: facts.Options{
			Config: &config.NodeConfig{Sysctls: map[string]string{"net.ipv4.tcp_rmem": "1 2 3"}},
			Host:   host.View{Files: image},
		}}}
		err := steps.checkSysctlFiles(t.Context())
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}
