//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

// flatcarTrustTool behaves as Flatcar's update-ca-certificates is documented to.
const flatcarTrustTool = `#!/bin/sh -e
[ $# = 0 ] || { echo "usage: $0"; exit 0; }
cd /etc/ssl/certs
cat ./*.pem >ca-certificates.crt
`

// Debian, laid out as Flatcar is: /usr is read-only, the agent is in /opt/bin, and CAs go in /etc/ssl/certs.
func TestFlatcarLayout(t *testing.T) {
	t.Parallel()
	const tool, bundle = "/opt/update-ca-certificates", "/etc/ssl/certs/ca-certificates.crt"
	w := newWorker(t, lab.NodeOptions{Image: lab.Debian13, ReadOnlyUsr: true})
	// The tool is behind a link, so that a test can replace it while the node runs.
	w.WriteFile(t, tool, flatcarTrustTool)
	w.Shell(t, `chmod +x `+tool+`; ln -sf `+tool+` /usr/sbin/
		rm -r /usr/local/share/ca-certificates /etc/ca-certificates.conf
		mkdir /opt/bin; mv /usr/bin/agent /opt/bin/; ln -s /opt/bin/agent /usr/local/bin/
		echo image >/usr/share/linked; ln -s ../usr/share/linked /etc/linked`)
	w.Boot(t)

	t.Run("the resume unit names the binary", func(t *testing.T) {
		w.Run(t, "touch", "/var/run/reboot-required")
		defer w.Run(t, "rm", "/var/run/reboot-required")
		w.apply(t, "host: {reboot: hold}")
		unit := w.ReadFile(t, "/etc/systemd/system/azure-node-agent-resume.service")
		if !strings.Contains(unit, `ExecStart="/opt/bin/agent" run`) {
			t.Errorf("the unit is\n%s", unit)
		}
	})

	t.Run("a pull trusts trustedCAs", func(t *testing.T) {
		registry := w.cluster.NewRegistry(t)
		w.applyAsPredicted(t, fmt.Sprintf(`
trustedCAs: [%q]
containerd: {registries: {%q: {username: %s, password: %s}}}
proxy: {https: "http://%s:1"}
network: {serviceCIDRs: [10.0.0.0/16]}
sysctls: {net.core.somaxconn: 16384}
files: [{path: /etc/linked, content: config}]`,
			registry.CA, registry.Address, registry.Username, registry.Password, lab.HostIP))
		w.cluster.WaitReady(t, w.Node)
		if from := w.cluster.RunImage(t, w.Node, registry.Image, "busybox cat "+lab.RegistryMark); from != registry.Address {
			t.Errorf("the image is from %q", from)
		}
		if got := w.Shell(t, "cat /usr/share/linked /etc/linked /etc/ssl/certs/azure-node-agent-*.pem"); got !=
			"image\nconfig"+registry.CA {
			t.Errorf("the files hold %q", got)
		}
	})

	t.Run("the trust store", func(t *testing.T) { testTrustStore(t, w, tool, bundle) })

	t.Run("a file in /usr is refused", func(t *testing.T) {
		assertPoolFailure(t, w.try(t, "files: [{path: /usr/local/bin/mine, content: x}]"), 70, "read-only")
	})

	t.Run("a reset ends the trust", func(t *testing.T) {
		ca := lab.NewAuthority(t).CA
		w.apply(t, fmt.Sprintf("trustedCAs: [%q]", ca))
		w.Run(t, "agent", "reset", "--yes")
		if strings.Contains(w.ReadFile(t, bundle), ca) {
			t.Error("the CA is still in the bundle")
		}
	})
}
