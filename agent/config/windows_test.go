package config

import (
	"reflect"
	"slices"
	"testing"
)

func TestEverySettingWorksOnWindowsOrIsRefusedThere(t *testing.T) {
	// Each optional section, and each list of sections, gets one member.
	whole := &NodeConfig{}
	whole.walk(func(s setting) bool {
		if s.Kind() == reflect.Pointer {
			s.Set(reflect.New(s.Type().Elem()))
		} else if s.Kind() == reflect.Slice {
			s.Set(reflect.MakeSlice(s.Type(), 1, 1))
		}
		return true
	})
	var settings []string
	whole.walkFields(func(_ setting, setting string) {
		settings = append(settings, setting)
		if slices.Contains(worksOnWindows, setting) == (windowsRefusal(setting) != "") {
			t.Errorf("%s must be in exactly one of worksOnWindows and refusedOnWindows", setting)
		}
	})
	for _, listed := range worksOnWindows {
		if !slices.Contains(settings, listed) {
			t.Errorf("worksOnWindows lists %s, which is no setting", listed)
		}
	}
}
