//go:build linux

package steps

import (
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/pki"
	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

func expiredPair(t *testing.T, authority lab.Authority, end time.Time) (lab.KeyPair, *x509.Certificate) {
	t.Helper()
	keys := authority.NodeCertificate(t, "vm1")
	keys.Cert = authority.SignAgain(t, keys.Cert+keys.Key, end)
	return keys, must.Value(pki.ParseCertificates([]byte(keys.Cert)))[0]
}

func TestAnExpiredCertificatePassesOnlyIfKubeletHasRotated(t *testing.T) {
	const rotates = "kubelet: {config: {rotateCertificates: true}}"
	cluster := lab.NewAuthority(t)
	given, cert := expiredPair(t, cluster, time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC))
	ownFolder, good := "/var/lib/kubelet/pki/"+pki.ID(cert), cluster.NodeCertificate(t, "vm1")
	for name, c := range map[string]struct {
		layer, dir string
		rotated    lab.KeyPair
		code       fault.Code
	}{
		"rotated": {rotates, ownFolder, good, fault.OK},
		"in the user's folder": {`kubelet: {flags: {--rotate-certificates: "true", --cert-dir: /pki}}`, "/pki", good,
			fault.OK},
		"unmanaged": {`kubelet: {unmanaged: true, flags: {--rotate-certificates: "true"}}`, "/var/lib/kubelet/pki",
			good, fault.OK},
		"rotation is off":   {"{}", ownFolder, good, fault.Certificate},
		"never rotated":     {rotates, "/elsewhere", good, fault.Certificate},
		"expired too":       {rotates, ownFolder, given, fault.Certificate},
		"without its key":   {rotates, ownFolder, lab.KeyPair{Cert: good.Cert}, fault.Certificate},
		"another node's":    {rotates, ownFolder, cluster.NodeCertificate(t, "vm2"), fault.Certificate},
		"another cluster's": {rotates, ownFolder, lab.NewAuthority(t).NodeCertificate(t, "vm1"), fault.Certificate},
	} {
		t.Run(name, func(t *testing.T) {
			node := newJoinNode(t)
			node.write(c.dir+"/kubelet-client-current.pem", c.rotated.Cert+c.rotated.Key)
			report := node.run(c.layer,
				fmt.Sprintf("cluster: {apiServer: \"https://api.invalid\", ca: %q}\ncredentials: {clientCert: %q, clientKey: %q}",
					cluster.CA, given.Cert, given.Key))
			if said := fmt.Sprint(report); report.ExitCode != c.code || !strings.Contains(said, "to 2020-01-02T03:04:05Z") {
				t.Errorf("want exit %d and the expiry date, got %s", c.code, said)
			}
		})
	}
}
