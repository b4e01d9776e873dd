package host

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"
)

// KubeletDir may be a mount from a local disk, which a redeploy leaves blank. The OS disk's folder of that name is then
// mounted inside it as OSDiskFolder, and holds all that must last: each such file or folder has a link in its usual
// place. Programs follow the links. Disk sees through them, so the engine needs to know nothing of this.
const (
	KubeletDir   = "/var/lib/kubelet"
	OSDiskFolder = "os-disk"
)

// mustLast is true for all in KubeletDir but what kubelet makes for its pods.
func mustLast(name string) bool {
	forPods := []string{
		"pods", "plugins", "plugins_registry", "pod-resources", "device-plugins", "checkpoints", "image_manager",
	}
	return name != OSDiskFolder && !strings.HasPrefix(name, ".") && !strings.HasSuffix(name, "_state") &&
		!slices.Contains(forPods, name)
}

// Kubelet writes these itself, so their links must be there before they are.
func isAlwaysLinked(name string) bool { return name == "kubeconfig" || name == "pki" }

// lastingEntry is a name in a kubelet folder that is on a local disk.
type lastingEntry struct{ dir, name string }

func (e lastingEntry) link() string { return e.dir + "/" + e.name }

func (e lastingEntry) target() string { return OSDiskFolder + "/" + e.name }

func (e lastingEntry) onOSDisk() string { return e.dir + "/" + e.target() }

func (e lastingEntry) isLinked() bool {
	target, _ := os.Readlink(e.link())
	return target == e.target()
}

// isLocalFolder is true for a folder that another program has made. It stays where that program has it.
func (e lastingEntry) isLocalFolder() bool {
	info, err := os.Lstat(e.link())
	return err == nil && info.IsDir()
}

// updateLink makes or removes the link, after a change to what is on the OS disk.
func (e lastingEntry) updateLink() error {
	switch _, err := os.Lstat(e.onOSDisk()); {
	case IsMissing(err) && !isAlwaysLinked(e.name):
		return Disk{}.removeAt(e.link())
	case e.isLinked():
		return nil
	}
	return Disk{}.replaceAt(e.link(), true, func(temporary string) error { return os.Symlink(e.target(), temporary) })
}

// LinkToOSDisk prepares dir, which has OSDiskFolder mounted, to be mounted as KubeletDir. A file that was saved in
// place of its link, as by sed -i, is newer than the OS disk's and so goes there.
func LinkToOSDisk(dir string) error {
	disk := Disk{Layout: LayoutOf(Linux)}
	local, localErr := disk.ReadDir(dir)
	lasting, lastingErr := disk.ReadDir(dir + "/" + OSDiskFolder)
	if err := errors.Join(localErr, lastingErr); err != nil {
		return err
	}
	for _, name := range slices.Concat(local, lasting, []string{"kubeconfig", "pki"}) {
		entry := lastingEntry{dir, name}
		if !mustLast(name) || entry.isLocalFolder() {
			continue
		}
		if info, err := disk.Stat(entry.link()); err == nil && !entry.isLinked() {
			if info.Special {
				continue
			} else if err := disk.Copy(entry.link(), entry.onOSDisk()); err != nil {
				return err
			}
		}
		if err := entry.updateLink(); err != nil {
			return err
		}
	}
	return nil
}

// lastingEntryOf returns the entry of KubeletDir that a path is or lies in, if that belongs on the OS disk.
func (d Disk) lastingEntryOf(name string) (entry lastingEntry, below string, found bool) {
	inside, found := strings.CutPrefix(name, KubeletDir+"/")
	first, below, _ := strings.Cut(inside, "/")
	// A crash may leave a temporary copy on either disk.
	if !found || first == "" || !mustLast(first) && !IsTemporary(first) {
		return entry, "", false
	}
	entry = lastingEntry{d.Locate(KubeletDir), first}
	_, err := os.Lstat(entry.dir + "/" + OSDiskFolder)
	return entry, below, err == nil
}

// throughLink names the file on the OS disk in place of its link.
func (d Disk) throughLink(name string) string {
	if entry, below, found := d.lastingEntryOf(name); found && entry.isLinked() {
		return path.Join(KubeletDir, entry.target(), below)
	}
	return name
}

// changeLasting makes a change on the OS disk if it belongs there, whatever is in the link's place.
func (d Disk) changeLasting(name string, change func(name string) error) error {
	entry, below, found := d.lastingEntryOf(name)
	if !found || below != "" || entry.isLocalFolder() {
		return change(name)
	}
	if err := change(KubeletDir + "/" + entry.target()); err != nil {
		return err
	}
	return entry.updateLink()
}
