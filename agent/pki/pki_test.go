package pki

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/test/must"
)

const year = 365 * 24 * time.Hour

var now = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

type issued struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// issue makes an authority when no usage is given, and a root when there is no parent.
func issue(name string, parent *issued, from, to time.Duration, usage ...x509.ExtKeyUsage) *issued {
	key := must.Value(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: now.Add(from), NotAfter: now.Add(to),
		IsCA: len(usage) == 0, BasicConstraintsValid: true, ExtKeyUsage: usage,
	}
	if parent == nil {
		parent = &issued{template, key}
	}
	der := must.Value(x509.CreateCertificate(rand.Reader, template, parent.cert, key.Public(), parent.key))
	return &issued{must.Value(x509.ParseCertificate(der)), key}
}

func certs(all ...*issued) (list []*x509.Certificate) {
	for _, one := range all {
		list = append(list, one.cert)
	}
	return list
}

func TestCheckChain(t *testing.T) {
	const client = x509.ExtKeyUsageClientAuth
	ca, namesake := issue("ca", nil, -year, year), issue("ca", nil, -year, year)
	oldCA, newCA := issue("old", nil, -year, -time.Hour), issue("new", nil, 2*time.Minute, year)
	middle := issue("middle", ca, -year, year)
	leaf := func(parent *issued) *issued { return issue("node", parent, -time.Hour, year, client) }
	for name, c := range map[string]struct {
		chain, roots []*x509.Certificate
		code         fault.Code
		says         string
	}{
		"good":                 {certs(leaf(ca)), certs(ca), fault.OK, ""},
		"bundle":               {certs(leaf(ca)), certs(oldCA, namesake, ca), fault.OK, ""},
		"intermediate":         {certs(leaf(middle), middle), certs(ca), fault.OK, ""},
		"missing intermediate": {certs(leaf(middle)), certs(ca), fault.Certificate, `issued by "CN=middle", does not verify`},
		"another cluster": {certs(leaf(namesake)), certs(ca), fault.Certificate,
			"does not verify against the cluster's CA"},
		"expired issuer": {certs(leaf(oldCA)), certs(oldCA, ca), fault.Certificate, `its issuer "CN=old" has expired`},
		"server's": {certs(issue("api", ca, -year, year, x509.ExtKeyUsageServerAuth)), certs(ca),
			fault.Certificate, "not for client authentication"},
		"minutes ahead": {certs(issue("node", newCA, 3*time.Minute, year, client)), certs(newCA), fault.OK,
			"not valid yet"},
		"hours ahead": {certs(issue("node", ca, time.Hour, year, client)), certs(ca), fault.Clock,
			"valid from 2030-01-02T04:04:05Z"},
		"expired": {certs(issue("node", ca, -time.Hour, -time.Second, client)), certs(ca), fault.Certificate,
			"valid from 2030-01-02T02:04:05Z to 2030-01-02T03:04:04Z, and this machine's clock says 2030-01-02T03:04:05Z"},
	} {
		said, err := CheckChain(c.chain, c.roots, client, now)
		if err != nil {
			said = err.Error()
		}
		if fault.CodeOf(err) != c.code || !strings.Contains(said, c.says) || (said == "") != (c.says == "") {
			t.Errorf("%s: code %d, %q; want %d, %q", name, fault.CodeOf(err), said, c.code, c.says)
		}
	}
}

func TestBundleNeedsOneCurrentAuthority(t *testing.T) {
	expired, current := issue("a", nil, -year, -time.Hour), issue("b", nil, -year, year)
	future := issue("c", nil, year, 2*year)
	for want, bundle := range map[fault.Code][]*x509.Certificate{
		fault.OK: certs(expired, current, future), fault.Certificate: certs(expired), fault.Clock: certs(expired, future),
	} {
		if warning, err := CheckBundle(bundle, now); fault.CodeOf(err) != want || warning != "" {
			t.Errorf("got %q, %v; want code %d", warning, err, want)
		}
	}
}

func block(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func TestKeys(t *testing.T) {
	own := issue("ca", nil, -year, year)
	rsaKey := must.Value(rsa.GenerateKey(rand.Reader, 1024))
	for name, c := range map[string]struct {
		content []byte
		matches bool
	}{
		"SEC 1 after parameters": {slices.Concat(block("EC PARAMETERS", []byte{6}),
			block("EC PRIVATE KEY", must.Value(x509.MarshalECPrivateKey(own.key)))), true},
		"PKCS#8": {block("PRIVATE KEY", must.Value(x509.MarshalPKCS8PrivateKey(own.key))), true},
		"PKCS#1": {block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey)), false},
		"Ed25519": {block("PRIVATE KEY",
			must.Value(x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, 32))))), false},
	} {
		if key, err := ParseKey(c.content); err != nil || KeyMatches(own.cert, key) != c.matches {
			t.Errorf("%s: %v, or a match that is not %t", name, err, c.matches)
		}
	}
	for says, content := range map[string][]byte{
		"passphrase": block("ENCRYPTED PRIVATE KEY", []byte{1}), "no private key": EncodeCertificates(own.cert),
	} {
		if _, err := ParseKey(content); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestParseCertificatesKeepsAllAndNoKey(t *testing.T) {
	a, b := issue("a", nil, -year, year).cert, issue("b", nil, -year, year).cert
	parsed := must.Value(ParseCertificates(slices.Concat(EncodeCertificates(a), block("PRIVATE KEY", []byte{1}),
		EncodeCertificates(b))))
	if got := EncodeCertificates(parsed...); !slices.Equal(got, EncodeCertificates(a, b)) {
		t.Errorf("got:\n%s", got)
	}
	damaged := slices.Concat(EncodeCertificates(a), block("CERTIFICATE", b.Raw[:50]))
	if _, err := ParseCertificates(damaged); !strings.Contains(fmt.Sprint(err), "certificate 2 is damaged") {
		t.Errorf("got %v", err)
	}
}

func TestServingCertificate(t *testing.T) {
	v4, v6 := netip.MustParseAddr("192.0.2.4"), netip.MustParseAddr("2001:db8::4")
	server := Server{Name: "vm1", IPs: []netip.Addr{v4, v6}, MachineID: "id1"}
	pair, again := must.Value(server.Issue(now)), must.Value(server.Issue(now.Add(time.Hour)))

	cert := must.Value(ParseCertificates(pair.Cert))
	for _, name := range []string{"vm1", "192.0.2.4", "2001:db8::4"} {
		if _, err := cert[0].Verify(x509.VerifyOptions{DNSName: name, Roots: pool(cert),
			CurrentTime: now.Add(-5 * time.Minute)}); err != nil {
			t.Errorf("a client whose clock is behind, asking for %s: %v", name, err)
		}
	}
	const described = "subject: SERIALNUMBER=id1,CN=vm1\n  SANs: DNS:vm1, IP:192.0.2.4, IP:2001:db8::4\n"
	if Describe(pair.Cert) != described || Describe(again.Cert) != described ||
		DescribeFully(pair.Cert) == DescribeFully(again.Cert) {
		t.Errorf("described as:\n%s%s", DescribeFully(pair.Cert), DescribeFully(again.Cert))
	}

	for name, c := range map[string]struct {
		server Server
		pair   Pair
		after  time.Duration
		says   string
	}{
		"years later":    {server, pair, 9 * year, "<nil>"},
		"other order":    {Server{"vm1", []netip.Addr{v6, v4}, "id1"}, pair, 0, "<nil>"},
		"any address":    {Server{"vm1", []netip.Addr{v4, v6, netip.IPv6Unspecified()}, "id1"}, pair, 0, "<nil>"},
		"no machine ID":  {Server{"vm1", server.IPs, ""}, pair, 0, "<nil>"},
		"renamed":        {Server{"vm2", server.IPs, "id1"}, pair, 0, "another name or address"},
		"address gone":   {Server{"vm1", []netip.Addr{v4}, "id1"}, pair, 0, "another name or address"},
		"cloned":         {Server{"vm1", server.IPs, "id2"}, pair, 0, "not this VM's"},
		"nearly expired": {server, pair, 10*year - 24*time.Hour, "valid only until"},
		"clock set back": {server, pair, -time.Hour, "not valid until"},
		"half replaced":  {server, Pair{pair.Cert, again.Key}, 0, "lost its key"},
		"truncated":      {server, Pair{nil, pair.Key}, 0, "damaged"},
	} {
		if err := c.server.Check(c.pair, now.Add(c.after)); !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("%s: got %v, want %q", name, err, c.says)
		}
	}
}
