package cri

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// Error is the runtime's answer to a call that failed.
type Error struct {
	code    int
	message string
}

func (e *Error) Error() string { return e.message }

// IsUnserved reports whether the socket answers, but not to the CRI.
func IsUnserved(err error) bool {
	const unimplemented = 12
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.code == unimplemented
}

// call falls back on the CRI's earlier name, the only one that containerd knows before 1.6.
func (c Client) call(ctx context.Context, method string, request []byte) ([]byte, error) {
	reply, err := c.post(ctx, "runtime.v1."+method, request)
	if IsUnserved(err) {
		return c.post(ctx, "runtime.v1alpha2."+method, request)
	}
	return reply, err
}

// post makes one gRPC call: a message behind a flag and its length each way, and the outcome in trailers.
func (c Client) post(ctx context.Context, method string, message []byte) ([]byte, error) {
	const prefixSize = 5
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return c.Dial(ctx) },
		Protocols:   new(http.Protocols), DisableKeepAlives: true,
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()

	body := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/"+method, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return nil, err
	}
	outcome := func(name string) string { return cmp.Or(response.Trailer.Get(name), response.Header.Get(name)) }
	code, err := strconv.Atoi(outcome("Grpc-Status"))
	if err != nil || code == 0 && len(body) < prefixSize {
		return nil, fmt.Errorf("the answer is not gRPC: HTTP %s", response.Status)
	} else if code != 0 {
		said, _ := url.PathUnescape(outcome("Grpc-Message"))
		return nil, &Error{code, said}
	}
	return body[prefixSize:], nil
}

func nested(field protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, field, protowire.BytesType), bytes.Join(parts, nil))
}

func text(field protowire.Number, value string) []byte { return nested(field, []byte(value)) }

func number(field protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), value)
}

// values returns the texts or messages that a message has in a field.
func values(message []byte, field protowire.Number) (found [][]byte) {
	for len(message) > 0 {
		at, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			break
		}
		if at == field && kind == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(at):])
			found = append(found, value)
		}
		message = message[size:]
	}
	return found
}

func textOf(message []byte, field protowire.Number) string {
	return string(bytes.Join(values(message, field), nil))
}
