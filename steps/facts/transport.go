package facts

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/pki"
	"azure-node-agent/steps/internal/proxy"
)

// Transport is for calls that leave the node, with the config's proxy and trust.
// Each caller gets its own, to change as it likes.
func (r *Run) Transport(ctx context.Context) (*http.Transport, error) {
	return r.newTransport(ctx, true)
}

// ProxySettings are the config's, with the exemptions that are known before discovery.
func (r *Run) ProxySettings(ctx context.Context) (proxy.Settings, error) {
	return r.proxySettings(ctx, true)
}

// ExtraCAs returns every certificate of every bundle in trustedCAs, once.
func (r *Run) ExtraCAs(ctx context.Context) ([]*x509.Certificate, error) {
	return r.trustedCAs(ctx, true)
}

func (r *Run) newTransport(ctx context.Context, useVault bool) (*http.Transport, error) {
	settings, err := r.proxySettings(ctx, useVault)
	if err != nil {
		return nil, err
	}
	extra, err := r.trustedCAs(ctx, useVault)
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Proxy = settings.OrEnvironment().Func()
	if len(extra) > 0 {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		for _, certificate := range extra {
			roots.AddCert(certificate)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
	return transport, nil
}

func (r *Run) proxySettings(ctx context.Context, useVault bool) (proxy.Settings, error) {
	cfg := r.Config
	read := func(name string, value config.Value) (string, error) {
		if !value.IsSet() || !useVault && r.vaultURL(value) != "" {
			return "", nil
		}
		content, err := r.Bytes(ctx, value, "proxy", name)
		if err != nil {
			return "", err
		}
		address, err := proxy.ParseURL(content)
		return address, r.ValueError(config.Field{"proxy", name}, err)
	}
	// CNI plugins inherit the runtime's proxy, and call the API server at its Service's address.
	settings := proxy.New(slices.Concat(cfg.Proxy.NoProxy, cfg.Network.ServiceCIDRs))
	settings.Exempt(cfg.IMDS.Endpoint)
	settings.Exempt(cfg.Cluster.APIServer)
	if cfg.Discovery != nil && cfg.Discovery.BootstrapToken != nil {
		settings.Exempt("https://" + cfg.Discovery.BootstrapToken.APIServerEndpoint)
	}
	var err error
	if settings.HTTP, err = read("http", cfg.Proxy.HTTP); err != nil {
		return settings, err
	}
	settings.HTTPS, err = read("https", cfg.Proxy.HTTPS)
	return settings, err
}

func (r *Run) trustedCAs(ctx context.Context, useVault bool) ([]*x509.Certificate, error) {
	bundles := make([][]*x509.Certificate, len(r.Config.TrustedCAs))
	var group errgroup.Group
	for i, value := range r.Config.TrustedCAs {
		if !useVault && r.vaultURL(value) != "" {
			continue
		}
		group.Go(func() error {
			field := config.Field{"trustedCAs"}.Index(i)
			content, err := r.PEM(ctx, value, field...)
			if err != nil {
				return err
			}
			bundles[i], err = pki.ParseCertificates(content)
			return r.ValueError(field, err)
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
