//go:build !windows

package rootstore

import (
	"crypto/x509"
	"errors"
)

type systemStores struct{}

func (systemStores) list(string) ([]*x509.Certificate, error) { return nil, errors.ErrUnsupported }
func (systemStores) add(string, *x509.Certificate) error      { return errors.ErrUnsupported }
func (systemStores) remove(string, *x509.Certificate) error   { return errors.ErrUnsupported }
