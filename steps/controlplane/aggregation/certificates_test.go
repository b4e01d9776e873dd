package aggregation

import (
	"crypto/tls"
	"testing"
	"time"

	"azure-node-agent/test/lab"
)

func derive(t *testing.T, authority lab.Authority) Set {
	t.Helper()
	ca, err := tls.X509KeyPair([]byte(authority.CA), []byte(authority.CAKey))
	if err != nil {
		t.Fatal(err)
	}
	set, err := Derive(ca.Leaf, ca.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func TestDerive(t *testing.T) {
	cluster, now := lab.NewAuthority(t), time.Now()
	set, other := derive(t, cluster), derive(t, lab.NewAuthority(t))
	if !set.Equal(derive(t, cluster)) {
		t.Error("two members derive different sets")
	}
	for name, test := range map[string]struct {
		set    Set
		at     time.Time
		usable bool
	}{
		"now":                        {set, now, true},
		"by a clock that is behind":  {set, now.AddDate(0, 0, -1), true},
		"after the CA has expired":   {set, now.AddDate(11, 0, 0), false},
		"as a client of the cluster": {Set{[]byte(cluster.CA), set.Cert, set.Key}, now, false},
		"in another cluster":         {Set{other.CA, set.Cert, set.Key}, now, false},
		"with another key":           {Set{set.CA, set.Cert, other.Key}, now, false},
		"half-written":               {Set{CA: set.CA}, now, false},
	} {
		if err := test.set.Check(test.at); (err == nil) != test.usable {
			t.Errorf("%s: %v", name, err)
		}
	}
}
