//go:build linux

package lab

import (
	"archive/tar"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing/fstest"
)

// BusyboxImage is on every node. It holds /bin/busybox, and sleeps unless given a command.
const BusyboxImage = "lab.invalid/busybox:lab"

// ImportImage gives a running node an image with busybox, the C library, and more programs of this
// machine, keyed by their paths in the image. Pods use it with imagePullPolicy Never or IfNotPresent.
func (n *Node) ImportImage(t TB, name string, programs map[string]string) {
	t.Helper()
	files := n.network.busybox()
	for path, source := range programs {
		files[path] = source
	}
	for _, pattern := range []string{
		"lib*/ld-linux*", "lib/*/libc.so.6", "lib/*/libresolv.so.2", "lib/*/libpthread.so.0", "lib/*/libdl.so.2",
	} {
		matches, err := filepath.Glob(filepath.Join(n.network.image, pattern))
		must(t, err, "find the C library")
		for _, match := range matches {
			path := strings.TrimPrefix(match, n.network.image)
			if target, err := os.Readlink(match); err == nil && filepath.IsAbs(target) {
				match = filepath.Join(n.network.image, target)
			}
			files[path] = match
		}
	}
	result := n.ExecInput(t, imageArchive(t, name, files), "ctr", "--namespace", "k8s.io", "images", "import", "-")
	n.mustSucceed(t, "import "+name, result)
}

func (n *Network) busybox() map[string]string {
	return map[string]string{"/bin/busybox": filepath.Join(n.image, "bin/busybox")}
}

// imageArchive returns a one-layer image in the format of "docker save".
func imageArchive(t TB, name string, programs map[string]string) string {
	t.Helper()
	layer, config := imageParts(t, readPrograms(t, programs))
	manifest := fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, name)
	return archive(t, fstest.MapFS{
		"layer.tar": {Data: layer}, "config.json": {Data: config}, "manifest.json": {Data: manifest},
	})
}

func readPrograms(t TB, programs map[string]string) fstest.MapFS {
	t.Helper()
	files := fstest.MapFS{}
	for path, source := range programs {
		data, err := os.ReadFile(source)
		must(t, err, "read a program")
		files[strings.TrimPrefix(path, "/")] = &fstest.MapFile{Data: data, Mode: 0o755}
	}
	return files
}

func imageParts(t TB, files fstest.MapFS) (layer, config []byte) {
	t.Helper()
	layer = []byte(archive(t, files))
	return layer, fmt.Appendf(nil, `{"architecture": %q, "os": "linux",
		"rootfs": {"type": "layers", "diff_ids": [%q]},
		"config": {"Env": ["PATH=/usr/local/bin:/usr/bin:/bin"], "Cmd": ["/bin/busybox", "sleep", "inf"]}}`,
		runtime.GOARCH, digest(layer))
}

func archive(t TB, files fstest.MapFS) string {
	t.Helper()
	var out strings.Builder
	writer := tar.NewWriter(&out)
	must(t, writer.AddFS(files), "write an archive")
	must(t, writer.Close(), "write an archive")
	return out.String()
}
