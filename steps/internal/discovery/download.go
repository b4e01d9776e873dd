package discovery

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
)

const downloadTimeout = 30 * time.Second

var errRedirect = errors.New("it redirects in a loop or away from https")

// IsURL tells the two kinds of discovery file apart.
func IsURL(location string) bool { return strings.HasPrefix(strings.ToLower(location), "https://") }

// Shown is a file's location without a URL's password or query, which may be a signature.
func Shown(location string) string {
	u, err := url.Parse(location)
	if err != nil || !IsURL(location) {
		return location
	}
	return "https://" + u.Host + u.EscapedPath()
}

// Download makes one attempt to fetch a discovery file.
func Download(ctx context.Context, transport http.RoundTripper, address string) ([]byte, error) {
	content, passing, err := download(ctx, transport, address)
	if err == nil {
		return content, nil
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	err = fault.New(fault.Discovery, "cannot fetch the discovery file %s: %w", Shown(address), err).
		Fix("check the URL and any signature in it, and that proxy and trustedCAs let this node reach it")
	if passing {
		return nil, kubeapi.Transient(err)
	}
	return nil, err
}

func download(
	ctx context.Context, transport http.RoundTripper, address string,
) (content []byte, passing bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, false, err
	}
	client := http.Client{Transport: transport, Timeout: downloadTimeout}
	client.CheckRedirect = func(next *http.Request, before []*http.Request) error {
		if next.URL.Scheme != "https" || len(before) >= 10 {
			return errRedirect
		}
		// It would carry the first URL's signature.
		next.Header.Del("Referer")
		return nil
	}
	response, err := client.Do(request)
	if err != nil {
		_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
		return nil, !unverified && !errors.Is(err, errRedirect), err
	}
	defer response.Body.Close()
	if code := response.StatusCode; code != http.StatusOK {
		kubeapi.Heed(ctx, response)
		// A control plane that boots beside this node may not have uploaded it yet.
		passing = code == http.StatusNotFound || code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
		return nil, passing, errors.New("HTTP " + response.Status)
	}
	// One byte over the limit is enough for the parser to refuse it.
	content, err = io.ReadAll(io.LimitReader(response.Body, plaintext.MaxSize+1))
	return content, true, err
}
