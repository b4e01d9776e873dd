// Package kubeapi is a thin client of the Kubernetes API. Its errors tell DNS, TCP, TLS, clock and
// authorisation failures apart. It never uses a proxy.
package kubeapi

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/pki"
)

const (
	connectTimeout = 5 * time.Second
	requestTimeout = 15 * time.Second
	maxResponse    = 8 << 20
)

// Client talks to one API server as one user.
type Client struct {
	server    string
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
	client := &Client{server: strings.TrimSuffix(server.String(), "/"), transport: transport, http: &http.Client{
		Transport: authenticated,
		// A redirect would take a token to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if certs, err := pki.ParseCertificates(config.CertData); err == nil {
		client.cert = certs[0]
	}
	return client, nil
}

// FromKubeconfig returns a client for a kubeconfig's current context. locate finds the node's files.
func FromKubeconfig(path string, locate func(path string) string) (*Client, error) {
	kubeconfig, err := clientcmd.LoadFromFile(locate(path))
	if err != nil {
		return nil, fmt.Errorf("cannot load %s: %w", path, err)
	}
	for _, file := range clientcmd.GetConfigFileReferences(kubeconfig) {
		if strings.HasPrefix(*file, "/") {
			*file = locate(*file)
		}
	}
	if err := clientcmd.ResolveLocalPaths(kubeconfig); err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", path, err)
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", path, err)
	}
	client, err := New(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", path, err)
	}
	return client, nil
}

// Server is the API server's URL.
func (c *Client) Server() string { return c.server }

// Close drops idle connections. The client stays usable.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Get decodes the JSON at path, which may have a query, into the pointer. With nil it only
// requires success.
func (c *Client) Get(ctx context.Context, path string, into any) error {
	return c.exchange(ctx, http.MethodGet, path, "", nil, into)
}

// Create posts an object to a collection. into may be nil.
func (c *Client) Create(ctx context.Context, path string, object, into any) error {
	return c.exchange(ctx, http.MethodPost, path, "application/json", object, into)
}

// Patch applies a JSON merge patch.
func (c *Client) Patch(ctx context.Context, path string, patch any) error {
	return c.exchange(ctx, http.MethodPatch, path, "application/merge-patch+json", patch, nil)
}

func (c *Client) exchange(ctx context.Context, method, path, contentType string, object, into any) (err error) {
	var body []byte
	if object != nil {
		if body, err = json.Marshal(object); err != nil {
			return err
		}
	}
	return outlastThrottling(ctx, func() error { return c.exchangeOnce(ctx, method, path, contentType, body, into) })
}

func (c *Client) exchangeOnce(ctx context.Context, method, path, contentType string, body []byte, into any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answer, err := c.open(ctx, method, path, contentType, body)
	if err != nil {
		return err
	}
	defer answer.Close()
	content, err := io.ReadAll(io.LimitReader(answer, maxResponse+1))
	if err != nil || into == nil {
		return Classify(c.server, err)
	}
	if len(content) > maxResponse {
		return fmt.Errorf("the answer of %s to %s is larger than the limit of %d MiB", c.server, path, maxResponse>>20)
	}
	if err := json.Unmarshal(content, into); err != nil {
		return c.notAnAPIServer(path)
	}
	return nil
}

// notAnAPIServer leaves out the decoder's error, which may quote a Secret.
func (c *Client) notAnAPIServer(path string) error {
	return fault.New(fault.APIServerConnect, "the answer of %s to %s is not the JSON of a Kubernetes API server", c.server, path).
		Fix("check the API server's URL, and any load balancer in front of it")
}

func (c *Client) open(ctx context.Context, method, path, contentType string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json, */*")
	if contentType != "" {
		request.Header.Set("Content-Type", contentType)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, Classify(c.server, err)
	}
	if response.StatusCode/100 == 2 {
		return response.Body, nil
	}
	defer response.Body.Close()
	Heed(ctx, response)
	return nil, c.refusal(readStatus(response))
}
