package steps

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"

	"azure-node-agent/agent/config"
	"azure-node-agent/steps/internal/proxy"
)

func anyValue(config.Value) bool { return true }

// transport is for calls that leave the node, with the config's proxy and trust.
// Each caller gets its own, to change as it likes.
func (in *inputs) transport(ctx context.Context) (*http.Transport, error) {
	return in.newTransport(ctx, anyValue)
}

func (in *inputs) newTransport(ctx context.Context, usable func(config.Value) bool) (*http.Transport, error) {
	settings, err := in.proxySettings(ctx, usable)
	if err != nil {
		return nil, err
	}
	extra, err := in.trustedCAs(ctx, usable)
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

func (in *inputs) proxySettings(ctx context.Context, usable func(config.Value) bool) (proxy.Settings, error) {
	cfg := in.Config
	read := func(name string, value config.Value) (string, error) {
		if !value.IsSet() || !usable(value) {
			return "", nil
		}
		content, err := in.bytes(ctx, value, "proxy", name)
		if err != nil {
			return "", err
		}
		address, err := proxy.ParseURL(content)
		return address, in.valueError(config.Field{"proxy", name}, err)
	}
	settings := proxy.New(cfg.Proxy.NoProxy)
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
