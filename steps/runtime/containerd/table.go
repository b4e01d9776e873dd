// Package containerd reads containerd's config as containerd does, and lays settings over it.
package containerd

import (
	"cmp"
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

// speller gives a key as t has it. Containerd matches the names of settings in any letter case.
func speller(t table) func(key string) string {
	var folded map[string]string
	return func(key string) string {
		if _, exact := t[key]; exact {
			return key
		}
		if folded == nil {
			folded = map[string]string{}
			for _, own := range slices.Backward(slices.Sorted(maps.Keys(t))) {
				folded[strings.ToLower(own)] = own
			}
		}
		return cmp.Or(folded[strings.ToLower(key)], key)
	}
}

// lookup returns the zero value unless there is a T at the path.
func lookup[T any](t table, path ...string) (T, bool) {
	var value any = t
	for _, key := range path {
		inner, _ := value.(table)
		value = inner[speller(inner)(key)]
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
	merged, spell := table{}, speller(base)
	maps.Copy(merged, base)
	for key, value := range top {
		key = spell(key)
		if inner, ok := value.(table); ok {
			below, _ := merged[key].(table)
			value = overlay(below, inner)
		}
		merged[key] = value
	}
	return merged
}

// put sets a value in place, and makes the tables on the way.
func put(t table, value any, path ...string) {
	for _, key := range path[:len(path)-1] {
		if t[key] == nil {
			t[key] = table{}
		}
		t = t[key].(table)
	}
	t[path[len(path)-1]] = value
}

// set returns t with the value at the path.
func set(t table, path []string, value any) table {
	top := table{}
	put(top, value, path...)
	return overlay(t, top)
}
