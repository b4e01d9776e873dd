// Package etcd lays out an etcd member, and talks to etcd through its JSON gateway, which spares
// the binary a gRPC client.
package etcd

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"azure-node-agent/agent/host"
)

const (
	requestTimeout = 5 * time.Second
	largestAnswer  = 1 << 20
)

// ErrGRPCOnly means that the server answers, but not over plain HTTP.
var ErrGRPCOnly = errors.New("it serves only gRPC")

// Client calls the first of its endpoints that answers.
type Client struct {
	endpoints []string
	http      *http.Client
}

// NewClient returns a client that never uses a proxy, and keeps no connection open.
func NewClient(node host.View, endpoints []string, identity *tls.Config) *Client {
	transport := &http.Transport{DialContext: node.Dial, TLSClientConfig: identity, DisableKeepAlives: true}
	return &Client{endpoints: endpoints, http: &http.Client{Transport: transport, Timeout: requestTimeout}}
}

// Health returns nil if an endpoint is part of a quorum and has no alarm.
func (c *Client) Health(ctx context.Context) error {
	return c.firstToAnswer(func(endpoint string) error {
		var answer struct{ Health string }
		if err := c.send(ctx, http.MethodGet, endpoint+"/health", nil, &answer); err != nil {
			return err
		}
		if answer.Health != "true" {
			return fmt.Errorf("%s says that it is not healthy", endpoint)
		}
		return nil
	})
}

// Identity is a member as its cluster has recorded it.
type Identity struct {
	ID       string   `json:"ID"`
	PeerURLs []string `json:"peerURLs"`
}

// Self returns the member that answers.
func (c *Client) Self(ctx context.Context) (Identity, error) {
	var answer struct {
		Header struct {
			MemberID string `json:"member_id"`
		}
		Members []Identity
	}
	if err := c.call(ctx, "/cluster/member/list", struct{}{}, &answer); err != nil {
		return Identity{}, err
	}
	for _, member := range answer.Members {
		if member.ID == answer.Header.MemberID {
			return member, nil
		}
	}
	return Identity{}, errors.New("etcd does not list this member")
}

// Update changes a member's peer URLs.
func (c *Client) Update(ctx context.Context, member Identity) error {
	return c.call(ctx, "/cluster/member/update", member, &struct{}{})
}

// call tries the gateway's prefixes, newest first: etcd 3.3 and 3.2 each had their own.
func (c *Client) call(ctx context.Context, method string, request, answer any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return c.firstToAnswer(func(endpoint string) (err error) {
		for _, prefix := range []string{"/v3", "/v3beta", "/v3alpha"} {
			if err = c.send(ctx, http.MethodPost, endpoint+prefix+method, body, answer); !errors.Is(err, ErrGRPCOnly) {
				break
			}
		}
		return err
	})
}

func (c *Client) firstToAnswer(try func(endpoint string) error) (err error) {
	for _, endpoint := range c.endpoints {
		if err = try(strings.TrimSuffix(endpoint, "/")); err == nil {
			break
		}
	}
	return err
}

func (c *Client) send(ctx context.Context, method, url string, body []byte, answer any) error {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(io.LimitReader(response.Body, largestAnswer+1))
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", url, err)
	case len(content) > largestAnswer:
		return fmt.Errorf("%s: the answer is larger than the limit of 1 MiB", url)
	case response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusUnsupportedMediaType:
		return fmt.Errorf("%s: %w", url, ErrGRPCOnly)
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s: %s: %.200s", url, response.Status, strings.Join(strings.Fields(string(content)), " "))
	}
	if err := json.Unmarshal(content, answer); err != nil {
		return fmt.Errorf("%s did not answer as etcd does: %w", url, err)
	}
	return nil
}
