package discovery

import (
	"encoding/base64"
	"fmt"
	"testing"

	"azure-node-agent/test/lab"
)

func TestCertificateFromAnUnpublishedSignerBelongsToTheClusterThatWasAsked(t *testing.T) {
	home := Cluster{Server: "https://home.invalid", CA: lab.NewAuthority(t).ClientCertificate(t, "serving CA").Cert}
	other := Cluster{Server: "https://other.invalid", CA: lab.NewAuthority(t).ClientCertificate(t, "serving CA").Cert}
	content := fmt.Appendf(nil, "clusters: [{cluster: {server: %q, certificate-authority-data: %s}}]",
		home.Server, base64.StdEncoding.EncodeToString([]byte(home.CA)))
	kubeconfig, err := ParseKubeconfig(content, nil)
	if err != nil {
		t.Fatal(err)
	}
	pair := lab.NewAuthority(t).NodeCertificate(t, "vm1")
	identity := Identity{PEM: []byte(pair.Cert + pair.Key), Kubeconfig: kubeconfig}
	if !identity.IsFrom(home) || identity.IsFrom(other) {
		t.Errorf("from home: %t, from the other: %t", identity.IsFrom(home), identity.IsFrom(other))
	}
}
