package kubeapi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// Watch follows the named object of a collection such as /api/v1/nodes, from its present state if
// it has one. It returns nil once each returns true. A watch that the server ends is an error that
// Retry tries again.
func Watch[T any](ctx context.Context, c *Client, collection, name string, each func(_ T, deleted bool) bool) error {
	query := url.Values{"watch": {"true"}, "resourceVersion": {"0"}, "fieldSelector": {"metadata.name=" + name}}
	return watchWhere(ctx, c, collection, query, each)
}

func watchWhere[T any](
	ctx context.Context, c *Client, collection string, query url.Values, each func(_ T, deleted bool) bool,
) error {
	// Not client-go's Watch, which hides why a connection failed or ended.
	stream, err := c.request(http.MethodGet, collection+"?"+query.Encode()).Stream(quiet(ctx))
	if err != nil {
		return c.explain(err)
	}
	defer stream.Close()
	for decoder := json.NewDecoder(stream); ; {
		var raw metav1.WatchEvent
		err := decoder.Decode(&raw)
		if _, malformed := errors.AsType[*json.SyntaxError](err); malformed {
			return c.notAnAPIServer(collection)
		} else if err != nil {
			return c.explain(err)
		}
		if raw.Type == string(watch.Error) {
			status := metav1.Status{Code: http.StatusInternalServerError}
			_ = json.Unmarshal(raw.Object.Raw, &status) // Any other object explains nothing.
			return Transient(c.explain(&apierrors.StatusError{ErrStatus: status}))
		}
		var object T
		if err := json.Unmarshal(raw.Object.Raw, &object); err != nil {
			return c.notAnAPIServer(collection)
		}
		if each(object, raw.Type == string(watch.Deleted)) {
			return nil
		}
	}
}
