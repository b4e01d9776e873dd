// Package shape reads what the config's types and tags say about their fields.
package shape

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"

	kubeletconfig "k8s.io/kubelet/config/v1beta1"
)

// A Tag is the value of a field's config tag. Text with no tag must be one line with no control character.
// A Value with no tag is masked in a view unless it is certificates, but is not taken out of diffs and logs.
type Tag string

// The tags.
const (
	Secret  Tag = "secret"  // a Value that no output may show
	Public  Tag = "public"  // a Value that is shown, unless it holds a private key
	URL     Tag = "url"     // a Value that is secret only with a password
	Path    Tag = "path"    // a URL, or a path that is relative to the config file
	Tabs    Tag = "tabs"    // one line that may have tabs
	Text    Tag = "text"    // any text
	Flags   Tag = "flags"   // a map of any text, keyed by "--name"
	Kubelet Tag = "kubelet" // a map[string]any that KubeletConfiguration gives types to
)

// Any and Object are the types of settings that are passed through.
var (
	Any    = reflect.TypeFor[any]()
	Object = reflect.TypeFor[map[string]any]()
)

// ParsesItself reports whether t has a JSON form of its own, as kubelet's durations and quantities do.
func ParsesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

// Choices returns the values of a string type that has a Choices method, or nil for any other type.
func Choices(t reflect.Type) []string {
	if enum, ok := reflect.Zero(t).Interface().(interface{ Choices() []string }); ok && t.Kind() == reflect.String {
		return enum.Choices()
	}
	return nil
}

// Member is a struct field as a document sees it.
type Member struct {
	Name      string
	Index     []int
	Type      reflect.Type
	Tag       Tag
	Form, Doc string
}

// Guide returns the type that says how a document gives the member.
func (m Member) Guide() reflect.Type {
	if m.Tag == Kubelet {
		return reflect.TypeFor[kubeletconfig.KubeletConfiguration]()
	}
	return m.Type
}

var membersByType sync.Map

// Members lists a struct's fields that have JSON names, with those of embedded structs.
func Members(t reflect.Type) []Member {
	if cached, ok := membersByType.Load(t); ok {
		return cached.([]Member)
	}
	var found []Member
	for _, f := range reflect.VisibleFields(t) {
		tag := f.Tag.Get
		if name, _, _ := strings.Cut(tag("json"), ","); f.IsExported() && name != "" && name != "-" {
			found = append(found, Member{name, f.Index, f.Type, Tag(tag("config")), tag("form"), tag("jsonschema")})
		}
	}
	membersByType.Store(t, found)
	return found
}

// Find returns the member of a struct that has this name.
func Find(t reflect.Type, name string) (Member, bool) {
	for _, m := range Members(t) {
		if m.Name == name {
			return m, true
		}
	}
	return Member{}, false
}

// Names lists the names of a struct's members.
func Names(t reflect.Type) (names []string) {
	for _, m := range Members(t) {
		names = append(names, m.Name)
	}
	return names
}

// PathsTo lists the dotted paths of the members with this name, in t and in the structs that it holds.
func PathsTo(t reflect.Type, name string) (paths []string) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || ParsesItself(t) {
		return nil
	}
	for _, m := range Members(t) {
		if m.Name == name {
			paths = append(paths, name)
		}
		for _, path := range PathsTo(m.Guide(), name) {
			paths = append(paths, m.Name+"."+path)
		}
	}
	return paths
}

// SortedKeys lists the keys of a map that is keyed by text.
func SortedKeys(m reflect.Value) []reflect.Value {
	return slices.SortedFunc(m.Seq(), func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
}
