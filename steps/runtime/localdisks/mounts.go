package localdisks

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
)

// ContainerdDir is containerd's root, unless its config names another.
const ContainerdDir = "/var/lib/containerd"

// folder is one that moves to the local disk.
type folder struct {
	use config.DiskUse
	// path is where programs find it, and name is what it is called on the disk.
	path, name string
}

var folders = []folder{
	{config.UseContainerd, ContainerdDir, "containerd"},
	{config.UsePods, "/var/log/pods", "pod-logs"},
	// All of it, and not only its pods: kubelet takes the node's ephemeral storage to be the disk of this folder.
	{config.UsePods, host.KubeletDir, "kubelet"},
}

// mounts are in the order in which they were made.
type mounts []*mountinfo.Info

func readMounts() (mounts, error) { return mountinfo.GetMounts(nil) }

// at returns what is seen at a path, if that is a mount point.
func (all mounts) at(path string) *mountinfo.Info {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	for _, mount := range slices.Backward(all) {
		if mount.Mountpoint == path {
			return mount
		}
	}
	return nil
}

func (all mounts) below(dir string) (found mounts) {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	for _, mount := range all {
		if strings.HasPrefix(mount.Mountpoint, dir+"/") {
			found = append(found, mount)
		}
	}
	return found
}

func (all mounts) mountedOn(parent *mountinfo.Info) mounts {
	return slices.DeleteFunc(slices.Clone(all), func(mount *mountinfo.Info) bool { return mount.Parent != parent.ID })
}

func (all mounts) hasMoved(f folder) bool {
	mount := all.at(f.path)
	return mount != nil && strings.HasSuffix(mount.Root, "/"+ownName+"/"+f.name)
}

// showUsers goes by containers' root file systems and by volumes, which outlast containerd and kubelet.
func (all mounts) showUsers(uses []config.DiskUse) bool {
	containers := "/run/containerd"
	if !slices.Contains(uses, config.UseContainerd) {
		containers += "/io.containerd.runtime.v2.task/k8s.io"
	}
	return len(all.below(containers))+len(all.volumes(host.KubeletDir)) > 0
}

// Services lists those that must not run while the folders of these uses move.
func Services(uses []config.DiskUse) []string {
	if slices.Contains(uses, config.UseContainerd) {
		return []string{"kubelet", "containerd"}
	}
	return []string{"kubelet"}
}

// volumes are pods' own mounts, and those that drivers stage for them.
func (all mounts) volumes(kubeletDir string) mounts {
	return slices.Concat(all.below(kubeletDir+"/plugins"), all.below(kubeletDir+"/pods"))
}

// suitsScratch asks for a whole file system that overlays can be built on, away from the folders that move.
func suitsScratch(mount *mountinfo.Info) bool {
	return mount.Root == "/" && (mount.FSType == "ext4" || mount.FSType == "xfs") &&
		strings.HasPrefix(mount.Options, "rw") && !slices.ContainsFunc(folders, func(f folder) bool {
		point := strings.TrimSuffix(mount.Mountpoint, "/") + "/"
		return strings.HasPrefix(f.path+"/", point) || strings.HasPrefix(point, f.path+"/")
	})
}

// State is what is mounted on the running machine.
type State struct{ mounts mounts }

// Look returns a State with no mounts for a folder that stands for a node.
func Look(node host.View) (state State, err error) {
	table, err := node.ReadIfPresent("/proc/self/mountinfo")
	if len(table) > 0 {
		state.mounts, err = parseMounts(table)
	}
	return state, err
}

// InUse reports whether containers or volumes keep the folders of these uses from moving.
func (s State) InUse(uses []config.DiskUse) bool { return s.mounts.showUsers(uses) }

// Unmoved lists the folders of these uses that are not on a local disk.
func (s State) Unmoved(uses []config.DiskUse) (paths []string) {
	for _, f := range folders {
		if slices.Contains(uses, f.use) && !s.mounts.hasMoved(f) {
			paths = append(paths, f.path)
		}
	}
	return paths
}

// HasMounts reports whether the agent has mounted anything.
func (s State) HasMounts() bool {
	return s.mounts.at(ownMount) != nil || slices.ContainsFunc(folders, s.mounts.hasMoved)
}

// Volumes lists the mounts of pods' volumes.
func (s State) Volumes(kubeletDir string) (paths []string) {
	for _, mount := range s.mounts.volumes(kubeletDir) {
		paths = append(paths, mount.Mountpoint)
	}
	return paths
}
