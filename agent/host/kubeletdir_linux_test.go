package host

import (
	"os"
	"path/filepath"
	"testing"
)

// movedKubelet is a node whose kubelet folder is on a local disk. A plain folder stands for the OS disk's mount.
type movedKubelet struct {
	*testing.T
	Host
	dir string
}

func newMovedKubelet(t *testing.T) movedKubelet {
	root := t.TempDir()
	layout := LayoutOf(Linux)
	n := movedKubelet{t, Host{Layout: layout, Files: Disk{Layout: layout, Root: root}}, root + KubeletDir}
	n.put("os-disk/config.yaml", "first")
	n.put("os-disk/pki/kubelet.key", "key")
	n.put("os-disk/pods/old/file", "of a pod from before the move")
	n.put("os-disk/cpu_manager_state", "from before the move")
	n.must(LinkToOSDisk(n.dir))
	return n
}

func (n movedKubelet) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

// put saves a file as another program would, in place of any link.
func (n movedKubelet) put(name, content string) {
	n.Helper()
	path := filepath.Join(n.dir, name)
	n.must(os.MkdirAll(filepath.Dir(path), 0o755))
	n.must(os.WriteFile(path+".new", []byte(content), 0o600))
	n.must(os.Rename(path+".new", path))
}

// redeploy blanks the local disk, and boots.
func (n movedKubelet) redeploy() {
	n.Helper()
	entries, err := os.ReadDir(n.dir)
	n.must(err)
	for _, entry := range entries {
		if entry.Name() != OSDiskFolder {
			n.must(os.RemoveAll(filepath.Join(n.dir, entry.Name())))
		}
	}
	n.must(LinkToOSDisk(n.dir))
}

// want looks as kubelet would, and as the agent does. An empty content stands for no file.
func (n movedKubelet) want(name, content string) {
	n.Helper()
	theirs, _ := os.ReadFile(filepath.Join(n.dir, name))
	ours, _ := n.Files.ReadFile(KubeletDir + "/" + name)
	info, err := n.Files.Stat(KubeletDir + "/" + name)
	if string(theirs) != content || string(ours) != content || info.Link != "" || IsMissing(err) != (content == "") {
		n.Errorf("%s: kubelet reads %q, the agent reads %q and sees %+v, %v; want %q", name, theirs, ours, info, err, content)
	}
}

func TestWhatMustLastSurvivesARedeploy(t *testing.T) {
	n := newMovedKubelet(t)
	private := Attributes{Mode: 0o600}
	n.want("kubeconfig", "")
	n.must(os.WriteFile(n.dir+"/kubeconfig", []byte("kubelet's own"), 0o600))
	n.must(n.Files.WriteFile(KubeletDir+"/config.yaml", []byte("second"), private))
	n.must(n.Files.WriteFile(KubeletDir+"/config.json", []byte("new"), private))
	n.must(n.MakeDirs(KubeletDir+"/seccomp/profiles", 0o755))
	n.must(n.Files.WriteFile(KubeletDir+"/seccomp/profiles/a.json", []byte("profile"), private))
	n.put("pods/new/file", "of a pod")

	for range 2 {
		n.want("kubeconfig", "kubelet's own")
		n.want("config.yaml", "second")
		n.want("config.json", "new")
		n.want("pki/kubelet.key", "key")
		n.want("seccomp/profiles/a.json", "profile")
		n.want("pods/old/file", "")
		n.want("cpu_manager_state", "")
		n.redeploy()
	}
	n.want("pods/new/file", "")
}

func TestTheRecordSeesNoLinkToTheOSDisk(t *testing.T) {
	n := newMovedKubelet(t)
	for _, path := range []string{KubeletDir + "/config.yaml", KubeletDir + "/pki/kubelet.key"} {
		if got := n.Resolve(path); got != path {
			t.Errorf("%s resolves to %s", path, got)
		}
	}
}

func TestARemovalReachesTheOSDisk(t *testing.T) {
	n := newMovedKubelet(t)
	n.put("os-disk/kubeconfig", "secret")
	n.put("config.yaml", "saved over its link")
	for _, name := range []string{"kubeconfig", "config.yaml", "pki/kubelet.key", "never-there"} {
		n.must(n.Files.Remove(KubeletDir + "/" + name))
		n.want(name, "")
		n.want("os-disk/"+name, "")
	}
	n.must(os.WriteFile(n.dir+"/kubeconfig", []byte("of a new join"), 0o600))
	n.want("os-disk/kubeconfig", "of a new join")
}

func TestAFileSavedOverItsLink(t *testing.T) {
	n := newMovedKubelet(t)
	n.put("config.yaml", "edited")
	n.want("config.yaml", "edited")
	n.must(n.Files.WriteFile(KubeletDir+"/config.yaml", []byte("repaired"), Attributes{Mode: 0o644}))
	n.redeploy()
	n.want("config.yaml", "repaired")

	n.put("config.yaml", "edited before a reboot")
	n.must(LinkToOSDisk(n.dir))
	n.redeploy()
	n.want("config.yaml", "edited before a reboot")
}

func TestATemporaryCopyIsRemovedFromBothDisks(t *testing.T) {
	n := newMovedKubelet(t)
	left := []string{"os-disk/.bootstrap-kubeconfig.agent-tmp", ".bootstrap-kubeconfig.agent-tmp"}
	for _, name := range left {
		n.put(name, "left by a crash")
	}
	n.must(n.Files.Remove(n.Temporary(KubeletDir + "/bootstrap-kubeconfig")))
	for _, name := range left {
		n.want(name, "")
	}
}
