package decode

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/url"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/internal/document"
	"azure-node-agent/agent/config/internal/scalar"
	"azure-node-agent/agent/config/internal/shape"
)

// scalar returns n as a value that converts to t, or nil if it does not fit. Whole numbers are int64.
func (d *decoder) scalar(n *yaml.Node, t reflect.Type, at document.Place) any {
	text := n.Value
	var value any = text
	var err error
	switch choices := shape.Choices(t); {
	case t == shape.Any:
		value = untypedScalar(n)
	case shape.ParsesItself(t):
		value, err = selfParsed(n, t)
	case t == reflect.TypeFor[config.Duration]():
		value, err = scalar.Duration(cmp.Or(text, "0"))
	case t.Kind() == reflect.Bool:
		value, err = scalar.Bool(text)
	case reflect.Zero(t).CanFloat():
		value, err = scalar.Float(text)
	case t.Kind() != reflect.String:
		value, err = scalar.IntFor(t, text)
	case at.Tag == shape.Path:
		value, err = d.pathOrURL(text)
	case choices != nil && text != "":
		err = config.RequireOneOf(text, choices)
	}
	if !d.FailOn(at, err) {
		return nil
	}
	return value
}

func (d *decoder) pathOrURL(text string) (string, error) {
	if u, err := url.Parse(text); err == nil && u.Scheme == "file" {
		text = u.Path
	} else if strings.Contains(text, "://") {
		return text, nil
	}
	return d.Source.Abs(text)
}

// selfParsed returns the scalar in the first form, as typed or as text, that t takes.
func selfParsed(n *yaml.Node, t reflect.Type) (any, error) {
	for _, form := range []any{untypedScalar(n), n.Value} {
		if encoded, err := json.Marshal(form); err == nil && json.Unmarshal(encoded, reflect.New(t).Interface()) == nil {
			return form, nil
		}
	}
	switch name := t.Name(); {
	case strings.HasSuffix(name, "Duration"):
		return nil, errors.New("must be a duration with a unit, such as 90s or 5m")
	case strings.HasPrefix(name, "Quantity"):
		return nil, errors.New("must be a quantity, such as 512Mi")
	}
	return nil, errors.New("must be a valid " + t.Name())
}

// untypedScalar is for a value with no known type. What JSON could not spell the same way, such as
// 0123 or a date, stays text, and a number that is no int64 keeps its spelling as a json.Number.
func untypedScalar(n *yaml.Node) any {
	switch tag := n.ShortTag(); {
	case tag == "!!bool":
		b, _ := scalar.Bool(n.Value)
		return b
	case (tag == "!!int" || tag == "!!float") && json.Valid([]byte(n.Value)):
		if whole, err := strconv.ParseInt(n.Value, 10, 64); err == nil {
			return whole
		}
		return json.Number(n.Value)
	}
	return n.Value
}
