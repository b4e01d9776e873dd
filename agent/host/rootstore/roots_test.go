package rootstore

import (
	"crypto/x509"
	"errors"
	"slices"
	"testing"
)

// memoryStores fails every change once its budget is spent, as a crash would.
type memoryStores struct {
	held   map[string][]*x509.Certificate
	budget int
}

func (m *memoryStores) list(store string) ([]*x509.Certificate, error) { return m.held[store], nil }

func (m *memoryStores) add(store string, certificate *x509.Certificate) error {
	err := m.remove(store, certificate)
	if err == nil {
		m.held[store] = append(m.held[store], certificate)
	}
	return err
}

func (m *memoryStores) remove(store string, certificate *x509.Certificate) error {
	if m.budget--; m.budget < 0 {
		return errors.New("crashed")
	}
	m.held[store] = without(m.held[store], []*x509.Certificate{certificate})
	return nil
}

func TestOnlyTheRootsThatTheAgentAddedAreTakenOut(t *testing.T) {
	images := &x509.Certificate{Raw: []byte("image")}
	first, second := &x509.Certificate{Raw: []byte("1")}, &x509.Certificate{Raw: []byte("2")}
	for crashAfter := range 7 {
		stores := &memoryStores{held: map[string][]*x509.Certificate{rootsName: {images}}, budget: crashAfter}
		_ = setRoots(stores, []*x509.Certificate{images, first})
		_ = setRoots(stores, []*x509.Certificate{images, second})

		stores.budget = 100
		for _, wanted := range [][]*x509.Certificate{{second}, nil} {
			if err := setRoots(stores, wanted); err != nil {
				t.Fatal(err)
			}
			if want := append([]*x509.Certificate{images}, wanted...); !slices.Equal(stores.held[rootsName], want) {
				t.Errorf("after a crash at change %d: %d roots, want the image's and %d more",
					crashAfter, len(stores.held[rootsName]), len(wanted))
			}
			if missing, unwanted, _ := compareRoots(stores, wanted); len(missing)+len(unwanted) > 0 {
				t.Errorf("after a crash at change %d: a second run still has work", crashAfter)
			}
		}
	}
}
