// Package metadata tells a VM what Azure knows about it, from the Instance
// Metadata Service (IMDS) or from a recording of its answer.
package metadata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/retry"
	"azure-node-agent/metadata/internal/request"
)

const (
	// defaultEndpoint is where IMDS listens on every Azure VM.
	defaultEndpoint = "http://169.254.169.254"
	instancePath    = "/metadata/instance?api-version="
	// apiVersion has every field that the agent reads, and is the newest that
	// Azure Stack Hub knows, so one request serves both.
	apiVersion = "2021-05-01"
	// oldestAPIVersion is the first with resourceId.
	oldestAPIVersion = "2019-03-11"

	defaultTimeout = 5 * time.Minute
	attemptTimeout = 15 * time.Second
	// Jitter can halve firstPause; that still keeps to 5 requests a second.
	firstPause   = 500 * time.Millisecond
	longestPause = 4 * time.Second
)

// Options configure a Client. The zero value suits an Azure VM.
type Options struct {
	// Endpoint is scheme://host[:port]. Empty means Azure's.
	Endpoint string
	// Timeout bounds all attempts together. Zero means five minutes.
	Timeout time.Duration
	// Transport replaces the default, which never uses a proxy.
	Transport http.RoundTripper
	// OnRetry is told of each failure and the pause that follows.
	OnRetry func(err error, wait time.Duration)
	// Need says what an answer must hold. Zero means NeedAll.
	Need Need
}

// Client reads IMDS. It is safe for concurrent use.
type Client struct{ options Options }

// incompleteError lists the fields that a 200 answer lacked.
type incompleteError []string

func (e incompleteError) Error() string { return "the answer lacks " + strings.Join(e, ", ") }

// ParseEndpoint checks an IMDS endpoint. Empty means Azure's.
func ParseEndpoint(endpoint string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSuffix(cmp.Or(endpoint, defaultEndpoint), "/"))
	// The text is not echoed, since it may hold a password.
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" ||
		u.User != nil || u.Path != "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("the IMDS endpoint must be http://host[:port] or https://host[:port], " +
			"with no path, query or user")
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16); err != nil || port == 0 {
		return nil, errors.New("the IMDS endpoint's port must be from 1 to 65535")
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host}, nil
}

// NewClient checks options and sends nothing. Callers that leave Endpoint empty
// should ask OnAzure first.
func NewClient(options Options) (*Client, error) {
	endpoint, err := ParseEndpoint(options.Endpoint)
	if err != nil {
		return nil, err
	}
	if options.Timeout < 0 {
		return nil, fmt.Errorf("the IMDS timeout %s is negative", options.Timeout)
	}
	options.Endpoint = endpoint.String()
	options.Timeout = cmp.Or(options.Timeout, defaultTimeout)
	if options.Transport == nil {
		options.Transport = request.Direct()
	}
	return &Client{options: options}, nil
}

// Instance fetches this VM's document, retrying while IMDS is unreachable,
// restarting, throttling or lacks a needed field.
func (c *Client) Instance(ctx context.Context) (*Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	var askedFrom netip.Addr
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		if tcp, ok := info.Conn.LocalAddr().(*net.TCPAddr); ok {
			askedFrom = tcp.AddrPort().Addr().Unmap()
		}
	}})

	version := apiVersion
	schedule := retry.Schedule{First: firstPause, Longest: longestPause, OnRetry: c.options.OnRetry}
	instance, err := request.Retry(ctx, schedule, func(ctx context.Context) (*Instance, error) {
		body, err := c.get(ctx, instancePath+url.QueryEscape(version))
		if refusal, _ := errors.AsType[request.Refusal](err); refusal.Code == http.StatusBadRequest && version == apiVersion {
			version = olderVersion(refusal.NewestVersions)
			body, err = c.get(ctx, instancePath+url.QueryEscape(version))
		}
		if err != nil {
			return nil, err
		}
		return c.accept(body, askedFrom)
	})
	if err != nil {
		return nil, fault.New(fault.IMDS, "IMDS at %s: %w", c.options.Endpoint, err).Fix("%s", c.remedy(err))
	}
	return instance, nil
}

func (c *Client) get(ctx context.Context, path string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.options.Endpoint+path, nil)
	if err != nil {
		return nil, retry.Stop(err)
	}
	req.Header.Set("Metadata", "true")
	req.Header.Set("User-Agent", "azure-node-agent")
	//nolint:bodyclose // It is in memory.
	_, body, err := request.AskIMDS(c.options.Transport, req, attemptTimeout, func(err error) error { return err })
	return body, err
}

// accept parses a 200 answer. Early in boot one can be partial, so every flaw
// is worth another attempt.
func (c *Client) accept(body []byte, askedFrom netip.Addr) (*Instance, error) {
	instance, err := ParseInstance(body)
	if err != nil {
		return nil, err
	}
	instance.askedFrom = askedFrom
	if missing := instance.Missing(c.options.Need); len(missing) > 0 {
		return nil, incompleteError(missing)
	}
	return instance, nil
}

func (c *Client) remedy(cause error) string {
	if _, ok := errors.AsType[incompleteError](cause); ok {
		return "run the agent again, raise imds.timeout, or set the missing values in the config"
	}
	if c.options.Endpoint != defaultEndpoint {
		return "check that imds.endpoint names a running metadata service"
	}
	return "check that the primary NIC routes to 169.254.169.254 and no firewall blocks it; " +
		"without IMDS, use --imds-file or imds.disabled"
}

// olderVersion picks the best version that a refusal offers.
func olderVersion(offered []string) string {
	usable := slices.DeleteFunc(offered, func(v string) bool { return v >= apiVersion })
	if len(usable) == 0 {
		return oldestAPIVersion
	}
	return slices.Max(usable)
}
