//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

// On each platform, an ordinary pod pulls its image through a mirror that wants TLS and a password.
func TestPlatforms(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		options     lab.NodeOptions
		os, runtime string
		cloudInit   bool
	}{
		"Debian 12": {os: "bookworm", runtime: "containerd://1.6."},
		"Debian 13": {options: lab.NodeOptions{Image: lab.Debian13}, os: "trixie", runtime: "containerd://1.7.",
			cloudInit: true},
		"containerd 2": {options: lab.NodeOptions{Image: lab.Debian13, Containerd: "2.1"}, os: "trixie",
			runtime: "containerd://2."},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorker(t, test.options)
			mirror := w.cluster.NewRegistry(t)
			w.secret = mirror.Password
			w.WriteFile(t, lab.ConfigDir+"/config.d/50-mirror.yaml", fmt.Sprintf(`containerd: {registries: {
				mirrored.invalid: {mirrors: ["https://%s"]}, %[1]q: {ca: %q, username: %s, password: %s}}}`,
				mirror.Address, mirror.CA, mirror.Username, mirror.Password))
			if test.cloudInit {
				w.SetUserData(t, "#cloud-config\nruncmd: [agent run]\n")
				w.Boot(t)
				w.WaitCloudInit(t)
			} else {
				w.Boot(t)
				w.apply(t, "")
			}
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
			if report := w.apply(t, ""); report.Changed {
				t.Errorf("a second run changed %q", report.changes())
			}
		})
	}
}
