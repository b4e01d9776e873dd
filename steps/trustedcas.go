package steps

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"azure-node-agent/agent/config"
)

// trustedCAs returns every certificate of every bundle, once.
func (in *inputs) trustedCAs(ctx context.Context, usable func(config.Value) bool) ([]*x509.Certificate, error) {
	bundles := make([][]*x509.Certificate, len(in.Config.TrustedCAs))
	var group errgroup.Group
	for i, value := range in.Config.TrustedCAs {
		if !usable(value) {
			continue
		}
		group.Go(func() error {
			field := config.Field{"trustedCAs"}.Index(i)
			content, err := in.pem(ctx, value, field...)
			if err != nil {
				return err
			}
			bundles[i], err = parseCABundle(content)
			return in.valueError(field, err)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var distinct []*x509.Certificate
	for _, certificate := range slices.Concat(bundles...) {
		if !slices.ContainsFunc(distinct, certificate.Equal) {
			distinct = append(distinct, certificate)
		}
	}
	return distinct, nil
}

func parseCABundle(content []byte) ([]*x509.Certificate, error) {
	var bundle []*x509.Certificate
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			return nil, fmt.Errorf("holds a %s; give only certificates", block.Type)
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d: %w", len(bundle)+1, err)
		}
		bundle = append(bundle, certificate)
	}
	return bundle, nil
}
