// Package containerd lays settings over containerd's config, and asks containerd what it makes of the result.
package containerd

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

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
		if _, ok := t[key].(table); !ok {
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

func without(t table, keys ...string) table {
	rest := table{}
	maps.Copy(rest, t)
	for _, key := range keys {
		delete(rest, speller(t)(key))
	}
	return rest
}

// walk visits all that is no table, in the order of the keys.
func walk(t table, visit func(path []string, value any), above ...string) {
	for _, key := range slices.Sorted(maps.Keys(t)) {
		path := slices.Concat(above, []string{key})
		if inner, ok := t[key].(table); ok {
			walk(inner, visit, path...)
		} else {
			visit(path, t[key])
		}
	}
}

// missing returns the path of the first wanted value that is not had, or nil.
func missing(want, have any, at ...string) []string {
	switch want := want.(type) {
	case table:
		had, _ := have.(table)
		spell := speller(had)
		for _, key := range slices.Sorted(maps.Keys(want)) {
			if path := missing(want[key], had[spell(key)], slices.Concat(at, []string{key})...); path != nil {
				return path
			}
		}
		return nil
	case []any:
		had, _ := have.([]any)
		if slices.EqualFunc(want, had, func(a, b any) bool { return missing(a, b, at...) == nil }) {
			return nil
		}
	default:
		if inUsualForm(want) == inUsualForm(have) {
			return nil
		}
	}
	return at
}

// inUsualForm hides how containerd prints a value: 60s as 1m0s, 1 as 1.0, and empty text sometimes not at all.
func inUsualForm(value any) string {
	if value == nil {
		return ""
	}
	text := fmt.Sprint(value)
	if duration, err := time.ParseDuration(text); err == nil {
		return duration.String()
	}
	return text
}

// dotted spells a path as TOML does.
func dotted(path []string) string {
	keys := slices.Clone(path)
	for i, key := range keys {
		if strings.ContainsAny(key, ".: ") {
			keys[i] = strconv.Quote(key)
		}
	}
	return strings.Join(keys, ".")
}

func encode[T any](value T) ([]byte, error) {
	var out bytes.Buffer
	err := toml.NewEncoder(&out).SetMarshalJSONNumbers(true).Encode(value)
	return out.Bytes(), err
}
