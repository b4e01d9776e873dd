package kubeapi

import (
	"context"
	"maps"
	"net/url"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// pageSize keeps a page of large Nodes under maxResponse.
const pageSize = "100"

// List returns the objects of a collection that match a label selector.
func List[T any](ctx context.Context, c *Client, collection, selector string) ([]T, error) {
	objects, _, err := list[T](ctx, c, collection, selector)
	return objects, err
}

func list[T any](ctx context.Context, c *Client, collection, selector string) (all []T, version string, _ error) {
	for query := (url.Values{"labelSelector": {selector}, "limit": {pageSize}}); ; {
		var page struct {
			Metadata metav1.ListMeta
			Items    []T
		}
		if err := c.Get(ctx, collection+"?"+query.Encode(), &page); err != nil {
			return nil, "", err
		}
		if all = append(all, page.Items...); page.Metadata.Continue == "" {
			return all, page.Metadata.ResourceVersion, nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

// Mirror passes on what List returns, and then again, in no order, after each change. It returns only
// once the watch has ended, with the cause.
func Mirror[T any](
	ctx context.Context, c *Client, collection, selector string, nameOf func(T) string, each func([]T),
) error {
	first, version, err := list[T](ctx, c, collection, selector)
	if err != nil {
		return err
	}
	known := map[string]T{}
	for _, object := range first {
		known[nameOf(object)] = object
	}
	each(first)
	query := url.Values{"watch": {"true"}, "resourceVersion": {version}, "labelSelector": {selector}}
	return watchWhere(ctx, c, collection, query, func(object T, deleted bool) bool {
		if known[nameOf(object)] = object; deleted {
			delete(known, nameOf(object))
		}
		each(slices.Collect(maps.Values(known)))
		return false
	})
}
