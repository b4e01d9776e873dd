// Package rootstore keeps the certificate authorities that Windows trusts.
package rootstore

import (
	"crypto/x509"
	"slices"
)

// The machine's stores. The second trusts nothing: it records which roots the agent added, so that
// one that the image already had is never taken out.
const (
	rootsName  = "Root"
	recordName = "azure-node-agent"
)

// machineStores is Windows's certificate stores, by name.
type machineStores interface {
	list(store string) ([]*x509.Certificate, error)
	add(store string, certificate *x509.Certificate) error
	// remove takes a missing certificate for no error.
	remove(store string, certificate *x509.Certificate) error
}

// Differs reports whether Set would change anything.
func Differs(wanted []*x509.Certificate) (bool, error) {
	missing, unwanted, err := compareRoots(systemStores{}, wanted)
	return len(missing)+len(unwanted) > 0, err
}

// Set makes Windows trust the wanted authorities, and no others that an earlier call added.
func Set(wanted []*x509.Certificate) error { return setRoots(systemStores{}, wanted) }

func compareRoots(stores machineStores, wanted []*x509.Certificate) (missing, unwanted []*x509.Certificate, err error) {
	added, err := stores.list(recordName)
	if err != nil || len(wanted) == 0 {
		return nil, added, err
	}
	roots, err := stores.list(rootsName)
	return without(wanted, roots), without(added, wanted), err
}

func without(all, some []*x509.Certificate) []*x509.Certificate {
	return slices.DeleteFunc(slices.Clone(all), func(c *x509.Certificate) bool {
		return slices.ContainsFunc(some, c.Equal)
	})
}

// setRoots writes the record first and clears it last, so that a crash leaves no root unrecorded.
func setRoots(stores machineStores, wanted []*x509.Certificate) error {
	missing, unwanted, err := compareRoots(stores, wanted)
	if err != nil {
		return err
	}
	for _, certificate := range missing {
		for _, store := range []string{recordName, rootsName} {
			if err := stores.add(store, certificate); err != nil {
				return err
			}
		}
	}
	for _, certificate := range unwanted {
		for _, store := range []string{rootsName, recordName} {
			if err := stores.remove(store, certificate); err != nil {
				return err
			}
		}
	}
	return nil
}
