package config

import (
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"azure-node-agent/agent/config/internal/shape"
)

// A validator is a section that checks itself. Validate finds it wherever its type is used.
type validator interface{ validate(at checker) }

// Validate returns all that is wrong with c, but for what follows from a field that failed to decode.
// It reads no {file}, {env} or {keyVault} value.
func (c *NodeConfig) Validate() (found Findings) {
	c.walk(func(s setting) bool {
		checker{c, s.field, &found}.controlCharacters(s)
		return true
	})
	c.walk(func(s setting) bool {
		at := checker{c, s.field, &found}
		if section, ok := s.Addr().Interface().(validator); ok {
			section.validate(at)
		} else if s.form != "" {
			at.form(s)
		}
		return true
	})
	return slices.DeleteFunc(found, func(f Finding) bool { return f.followOn })
}

// checker gathers findings about one field of a config.
type checker struct {
	config *NodeConfig
	path   Field
	found  *Findings
}

func (c checker) field(names ...string) checker {
	return checker{c.config, c.path.Child(names...), c.found}
}

func (c checker) item(list string, i int) checker { return c.field(list, strconv.Itoa(i)) }

func (c checker) undecodable() bool { return c.config.Undecodable(c.path) }

func (c checker) fail(format string, args ...any) {
	*c.found = append(*c.found, c.config.Errorf(c.path, format, args...))
}

func (c checker) require(ok bool, format string, args ...any) {
	if !ok {
		c.fail(format, args...)
	}
}

func (c checker) warnIf(doubtful bool, message string) {
	if doubtful {
		*c.found = append(*c.found, c.config.Warnf(c.path, "%s", message))
	}
}

// failKey reports a key of the map at c, without any value that the key has swallowed.
func (c checker) failKey(key, message string) {
	finding := c.config.Errorf(c.path.Child(key), "%s", message)
	if finding.Field == c.path.Child(key).String() {
		finding.Field = c.path.Child(SafeName(key)).String()
	}
	*c.found = append(*c.found, finding)
}

// controlCharacters refuses them in every key, and in all text whose tag does not allow them.
// Paths and names end up in units and in other files that are read by line.
func (c checker) controlCharacters(s setting) {
	switch v := s.Addr().Interface().(type) {
	case *Value:
		c.oneLine(v.File + v.KeyVault)
	case *CloudSetting:
		if path, ok := v.Decoded().(string); ok && slices.Contains(cloudPathKeys, c.path[len(c.path)-1]) {
			c.oneLine(path)
		}
	}
	switch {
	case s.Kind() == reflect.Map && s.Type() != shape.Object:
		for _, key := range shape.SortedKeys(s.Value) {
			if strings.ContainsFunc(key.String(), unicode.IsControl) {
				c.failKey(key.String(), "must be a name on one line, with no control character")
				c.field(key.String()).silence()
			}
		}
	case s.Kind() != reflect.String || s.tag == shape.Text || s.tag == shape.Flags:
	case s.tag == shape.Tabs:
		c.oneLine(strings.ReplaceAll(s.String(), "\t", " "))
	default:
		c.oneLine(s.String())
	}
}

func (c checker) oneLine(text string) {
	if strings.ContainsFunc(text, unicode.IsControl) {
		c.fail("must be a value on one line, with no control character")
		c.silence()
	}
}

// silence keeps later checks from reporting the field again.
func (c checker) silence() {
	if origin, exact := c.config.origin.nearest(c.path); exact {
		origin.Broken = true
	}
}

// pem checks a value whose content is at hand. Any other is checked when it is read.
func (c checker) pem(v Value) {
	switch {
	case v.bound != nil && *v.bound == "":
		c.fail("%s is empty or not set", v.Env)
	case v.bound != nil:
		_, err := pemBlocks([]byte(*v.bound))
		c.require(err == nil, "%s: %v", v.Env, err)
	case v.IsInline():
		_, err := pemBlocks([]byte(v.text()))
		if err != nil && len(v.text()) < 256 && !strings.Contains(v.text(), pemBegin) {
			err = errors.New("is not PEM or base64 of PEM; to name a file, write {file: PATH}")
		}
		c.require(err == nil, "%v", err)
	}
}

type namedPEM struct {
	name  string
	value Value
}

// together checks fields that are of no use without each other.
func (c checker) together(values ...namedPEM) {
	given := slices.IndexFunc(values, func(v namedPEM) bool { return v.value.IsSet() })
	for _, v := range values {
		if given >= 0 && !v.value.IsSet() {
			c.field(v.name).fail("is required with %s", values[given].name)
		}
		c.field(v.name).pem(v.value)
	}
}

// texts gives the values of a string type as plain text, for its Choices method.
func texts[T ~string](values ...T) (all []string) {
	for _, value := range values {
		all = append(all, string(value))
	}
	return all
}
