// Package containerd reads containerd's config as containerd does, and lays settings over it.
package containerd

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// table is a TOML table. It is no struct because the image's settings must pass through.
type table = map[string]any

func parse(path string, content []byte) (table, error) {
	parsed := table{}
	err := toml.Unmarshal(content, &parsed)
	if at, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := at.Position()
		path = fmt.Sprintf("%s:%d", path, line)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return parsed, nil
}

// spelling returns the key as t has it. Containerd matches the names of settings in any letter case.
func spelling(t table, key string) string {
	if _, exact := t[key]; !exact {
		for _, other := range slices.Sorted(maps.Keys(t)) {
			if strings.EqualFold(other, key) {
				return other
			}
		}
	}
	return key
}

// lookup returns the zero value unless there is a T at the path.
func lookup[T any](t table, path ...string) (T, bool) {
	var value any = t
	for _, key := range path {
		inner, _ := value.(table)
		value = inner[spelling(inner, key)]
	}
	typed, ok := value.(T)
	return typed, ok
}

func texts(t table, key string) []string {
	items, _ := lookup[[]any](t, key)
	var found []string
	for _, item := range items {
		if text, ok := item.(string); ok {
			found = append(found, text)
		}
	}
	return found
}

// overlay returns top over base: tables merge, and all else is replaced. It changes neither.
func overlay(base, top table) table {
	merged := table{}
	maps.Copy(merged, base)
	for key, value := range top {
		key = spelling(base, key)
		if inner, ok := value.(table); ok {
			below, _ := merged[key].(table)
			value = overlay(below, inner)
		}
		merged[key] = value
	}
	return merged
}
