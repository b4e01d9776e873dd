// Package kubeapi is a thin client of the Kubernetes API, on client-go's rest package alone: the typed clients
// would swell the binary. Its errors tell DNS, TCP, TLS, clock and authorisation failures apart. A node
// never uses a proxy.
package kubeapi

import (
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"azure-node-agent/agent/pki"
)

const (
	connectTimeout = 5 * time.Second
	requestTimeout = 15 * time.Second
)

// Client talks to one API server as one user.
type Client struct {
	server    *url.URL
	http      *http.Client
	transport *http.Transport
	// cert is nil for a user without a client certificate.
	cert *x509.Certificate
}

// New reads the config's files at once, and sends nothing yet.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = "azure-node-agent"
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		DialContext:           (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:       tlsConfig,
		TLSHandshakeTimeout:   requestTimeout,
		ResponseHeaderTimeout: requestTimeout,
		IdleConnTimeout:       requestTimeout,
	}
	if config.Dial != nil {
		transport.DialContext = config.Dial
	}
	authenticated, err := rest.HTTPWrappersForConfig(config, transport)
	if err != nil {
		return nil, err
	}
	server.Path = strings.TrimSuffix(server.Path, "/")
	client := &Client{server: server, transport: transport, http: &http.Client{
		Transport: guarded{authenticated},
		// A redirect would take a token to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if certs, err := pki.ParseCertificates(config.CertData); err == nil {
		client.cert = certs[0]
	}
	return client, nil
}

// UseProxy is for a workstation. It must come before the first request.
func (c *Client) UseProxy(proxy func(*http.Request) (*url.URL, error)) { c.transport.Proxy = proxy }

// As returns a client that shares the connections, and impersonates a user. RBAC must allow that.
func (c *Client) As(user string) *Client {
	as, client, other := *c, *c.http, transport.ImpersonationConfig{UserName: user}
	client.Transport = transport.NewImpersonatingRoundTripper(other, client.Transport)
	as.http = &client
	return &as
}

// Server is the API server's URL.
func (c *Client) Server() string { return c.server.String() }

// Close drops idle connections. The client stays usable.
func (c *Client) Close() { c.transport.CloseIdleConnections() }
