package config

import (
	"reflect"
	"testing"
)

func TestEveryFormTagIsOneThatIsChecked(t *testing.T) {
	everySetting().walk(func(s setting) bool {
		_, known := forms[s.form]
		switch s.Interface().(type) {
		case Value:
			known = known || s.form == "pem"
		case string, []string:
		default:
			known = false
		}
		if s.form != "" && !known {
			t.Errorf("%s: form %q does not apply to a %s", s.field, s.form, s.Type())
		}
		return true
	})
}

// everySetting gives each optional section, and each list or map of sections, one member.
func everySetting() *NodeConfig {
	whole := &NodeConfig{Containerd: Containerd{Registries: map[string]Registry{"a": {}}}}
	whole.walk(func(s setting) bool {
		if s.Kind() == reflect.Pointer {
			s.Set(reflect.New(s.Type().Elem()))
		} else if s.Kind() == reflect.Slice {
			s.Set(reflect.MakeSlice(s.Type(), 1, 1))
		}
		return true
	})
	return whole
}
