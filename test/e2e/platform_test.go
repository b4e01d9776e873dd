//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

func TestPlatforms(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		options lab.NodeOptions
		os      string
		runtime string
	}{
		"Debian 12":    {lab.NodeOptions{}, "bookworm", "containerd://1.6."},
		"Debian 13":    {lab.NodeOptions{Image: lab.Debian13}, "trixie", "containerd://1.7."},
		"containerd 2": {lab.NodeOptions{Containerd: "2.1"}, "bookworm", "containerd://2."},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorker(t, test.options)
			mirror := w.cluster.NewRegistry(t)
			w.secret = mirror.Password
			w.Boot(t)
			layer := fmt.Sprintf(`containerd: {registries: {mirrored.invalid: {mirrors: ["https://%s"]},
				%[1]q: {ca: %q, username: %s, password: {env: CLIENT_SECRET}}}}`, mirror.Address, mirror.CA, mirror.Username)
			w.apply(t, layer)
			info := w.cluster.WaitReady(t, w.Node).Status.NodeInfo
			if !strings.Contains(info.OSImage, test.os) || !strings.HasPrefix(info.ContainerRuntimeVersion, test.runtime) {
				t.Errorf("the node runs %s with %s", info.OSImage, info.ContainerRuntimeVersion)
			}

			// With this done, as by a cloud controller, the pod tolerates nothing.
			w.cluster.Kubectl(t, "taint", "node", w.Name, "node.cloudprovider.kubernetes.io/uninitialized-")
			from := w.cluster.RunImage(t, w.Node, "mirrored.invalid/app:1", "busybox cat "+lab.RegistryMark)
			if from != mirror.Address || mirror.Requests() == 0 {
				t.Errorf("the image is from %q, and the mirror was asked for %q", from, mirror.Paths())
			}
			if report := w.apply(t, layer); report.Changed {
				t.Errorf("a second run changed %q", report.changes())
			}
		})
	}
}
