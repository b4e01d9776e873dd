package kubeapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"azure-node-agent/agent/fault"
)

const maxResponse = 8 << 20

// Request is one call of the API.
type Request struct {
	// Path may have a query.
	Method, Path string
	// Body, if set, is sent as JSON. Patch says what kind of patch it is, if it is one.
	Body  any
	Patch types.PatchType
}

// Get reads an object or a list.
func (c *Client) Get(ctx context.Context, path string, into any) error {
	return c.Do(ctx, Request{Method: http.MethodGet, Path: path}, into)
}

// Create posts an object to a collection, or to a subresource such as a pod's eviction.
func (c *Client) Create(ctx context.Context, path string, object, into any) error {
	return c.Do(ctx, Request{Method: http.MethodPost, Path: path, Body: object}, into)
}

// Patch applies a JSON merge patch.
func (c *Client) Patch(ctx context.Context, path string, patch any) error {
	return c.Do(ctx, Request{Method: http.MethodPatch, Path: path, Body: patch, Patch: types.MergePatchType}, nil)
}

// Do decodes the answer into the pointer. With nil it only requires success. The functions of apimachinery's
// errors package, such as IsConflict, understand its errors.
func (c *Client) Do(ctx context.Context, call Request, into any) error {
	request := c.request(call.Method, call.Path)
	if call.Body != nil {
		body, err := json.Marshal(call.Body)
		if err != nil {
			return err
		}
		request.SetHeader("Content-Type", cmp.Or(string(call.Patch), runtime.ContentTypeJSON)).Body(body)
	}
	return outlastThrottling(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(quiet(ctx), requestTimeout)
		defer cancel()
		result := request.Do(ctx)
		if _, tooLarge := errors.AsType[*http.MaxBytesError](result.Error()); tooLarge {
			return fmt.Errorf("the answer of %s to %s is larger than the limit of %d MiB", c.server, call.Path, maxResponse>>20)
		}
		content, err := result.Raw()
		if err != nil {
			return c.explain(result.Error())
		}
		if into != nil && json.Unmarshal(content, into) != nil {
			return c.notAnAPIServer(call.Path)
		}
		return nil
	})
}

// statusOnly lets client-go decode a refusal. It needs to know no other type, since callers bring their own.
var statusOnly = sync.OnceValue(func() rest.ClientContentConfig {
	scheme := runtime.NewScheme()
	scheme.AddUnversionedTypes(metav1.Unversioned, &metav1.Status{})
	return rest.ClientContentConfig{
		ContentType: runtime.ContentTypeJSON,
		Negotiator:  runtime.NewClientNegotiator(serializer.NewCodecFactory(scheme).WithoutConversion(), metav1.Unversioned),
	}
})

// request turns off client-go's retries: they are counted rather than timed, and add no jitter to Retry-After.
func (c *Client) request(method, path string) *rest.Request {
	request := rest.NewRequestWithClient(c.server, "", statusOnly(), c.http)
	return request.Verb(method).RequestURI(path).MaxRetries(0)
}

// quiet keeps client-go's own log off the console.
func quiet(ctx context.Context) context.Context { return klog.NewContext(ctx, klog.Logger{}) }

// guarded notes each Retry-After, and bounds every answer but a watch, which has no end.
type guarded struct{ next http.RoundTripper }

func (g guarded) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := g.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	Heed(request.Context(), response)
	if response.StatusCode != http.StatusOK || !request.URL.Query().Has("watch") {
		response.Body = http.MaxBytesReader(nil, response.Body, maxResponse)
	}
	return response, nil
}

// notAnAPIServer leaves out the decoder's error, which may quote a Secret.
func (c *Client) notAnAPIServer(path string) error {
	return fault.New(fault.APIServerConnect,
		"the answer of %s to %s is not the JSON of a Kubernetes API server", c.server, path).
		Fix("check the API server's URL, and any load balancer in front of it")
}
