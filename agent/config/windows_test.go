package config

import (
	"reflect"
	"slices"
	"testing"
)

// withEverySection gives each optional section, and each list of sections, one member.
func withEverySection(v reflect.Value) {
	switch t := v.Type(); {
	case isSection(t):
		for _, m := range membersOf(t) {
			withEverySection(v.FieldByIndex(m.index))
		}
	case t.Kind() == reflect.Pointer && isSection(t.Elem()):
		v.Set(reflect.New(t.Elem()))
		withEverySection(v.Elem())
	case t.Kind() == reflect.Slice && isSection(t.Elem()):
		v.Set(reflect.MakeSlice(t, 1, 1))
		withEverySection(v.Index(0))
	}
}

func TestEverySettingWorksOnWindowsOrIsRefusedThere(t *testing.T) {
	whole := reflect.ValueOf(&NodeConfig{}).Elem()
	withEverySection(whole)
	var settings []string
	eachSetting(whole, nil, "", func(_ reflect.Value, _ Field, setting string) {
		settings = append(settings, setting)
		if slices.Contains(worksOnWindows(), setting) == (windowsRefusal(setting) != "") {
			t.Errorf("%s must be in exactly one of worksOnWindows and refusedOnWindows", setting)
		}
	})
	for _, listed := range worksOnWindows() {
		if !slices.Contains(settings, listed) {
			t.Errorf("worksOnWindows lists %s, which is no setting", listed)
		}
	}
}
