package request

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"
	"unicode"

	"azure-node-agent/agent/retry"
)

const (
	maxBody   = 4 << 20
	maxDetail = 200
)

// ErrTooLarge means that an answer is larger than any that Azure sends.
var ErrTooLarge = errors.New("the answer is larger than 4 MiB")

// Direct returns a transport for IMDS. It uses no proxy and keeps no idle
// connection.
func Direct() http.RoundTripper {
	dialer := &net.Dialer{Timeout: 3 * time.Second}
	return &http.Transport{DialContext: onceRouted(dialer.DialContext), DisableKeepAlives: true}
}

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// onceRouted connects as soon as a booting VM has its DHCP lease. Until then nothing is sent, so
// the long pauses that spare IMDS would only delay the node.
func onceRouted(dial dialFunc) dialFunc {
	schedule := retry.Schedule{First: 10 * time.Millisecond, Longest: 50 * time.Millisecond, Timeout: 10 * time.Second}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		return retry.Value(ctx, schedule, func(context.Context) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if errors.Is(err, syscall.ENETUNREACH) {
				return nil, err
			}
			return conn, retry.Stop(err)
		})
	}
}

// Send makes one request, follows no redirect, and reads the answer in full within timeout. The response's Body
// then reads from memory, and need not be closed.
func Send(transport http.RoundTripper, req *http.Request, timeout time.Duration) (*http.Response, []byte, error) {
	ctx, cancel := context.WithTimeout(req.Context(), timeout)
	defer cancel()
	resp, err := transport.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return nil, nil, explain(ctx, err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxBody+1))
	if err != nil {
		return nil, nil, fmt.Errorf("the answer broke off: %w", explain(ctx, err))
	}
	if len(body) > maxBody {
		return nil, nil, ErrTooLarge
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, body, nil
}

func explain(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return errors.New("no answer in time")
	}
	return err
}

// Status words an HTTP status and the server's explanation as one short line.
func Status(code int, detail string) string {
	status := strings.TrimSpace(fmt.Sprintf("%d %s", code, http.StatusText(code)))
	if detail = OneLine(detail); detail != "" {
		return status + ": " + detail
	}
	return status
}

// OneLine makes a server's text fit for a log line or a terminal.
func OneLine(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	line := []rune(strings.Join(words, " "))
	if len(line) > maxDetail {
		return string(line[:maxDetail]) + "..."
	}
	return strings.TrimSuffix(string(line), ".")
}
