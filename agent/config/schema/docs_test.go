package schema

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/internal/shape"
	"azure-node-agent/test/configtest"
	"azure-node-agent/test/must"
)

var update = flag.Bool("update", false, "write the field reference in docs/reference/fields.md")

const manual = "../../../docs/reference/fields.md"

func typeName(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[config.Value]():
		return "value"
	case t == reflect.TypeFor[config.Duration]():
		return "duration"
	case t == shape.Object || t.Kind() == reflect.Map && t.Elem() == reflect.TypeFor[config.CloudSetting]():
		return "map"
	case shape.Choices(t) != nil:
		return "`" + strings.Join(shape.Choices(t), "`, `") + "`"
	case t.Kind() == reflect.Pointer:
		return typeName(t.Elem())
	case t.Kind() == reflect.Slice:
		return "list of " + typeName(t.Elem())
	case t.Kind() == reflect.Map:
		return "map of " + typeName(t.Elem())
	case t.Kind() == reflect.Struct:
		return "section"
	}
	if schema := schemaOf(t, ""); schema.Type != "" {
		return schema.Type
	}
	return "text"
}

func writeFieldRows(t *testing.T, rows *strings.Builder, typ reflect.Type, prefix string) {
	t.Helper()
	switch typ.Kind() {
	case reflect.Pointer:
		writeFieldRows(t, rows, typ.Elem(), prefix)
	case reflect.Slice:
		writeFieldRows(t, rows, typ.Elem(), prefix+"[]")
	case reflect.Map:
		writeFieldRows(t, rows, typ.Elem(), prefix+".NAME")
	case reflect.Struct:
		for _, m := range shape.Members(typ) {
			name := strings.TrimPrefix(prefix+"."+m.Name, ".")
			if m.Doc == "" {
				t.Errorf("%s has no jsonschema tag to describe it", name)
			}
			fmt.Fprintf(rows, "| `%s` | %s | %s |\n", name, typeName(m.Type), strings.ReplaceAll(m.Doc, "|", `\|`))
			writeFieldRows(t, rows, m.Type, name)
		}
	}
}

func TestManualListsEveryField(t *testing.T) {
	const begin, end = "<!-- begin fields -->\n", "<!-- end fields -->\n"
	var rows strings.Builder
	writeFieldRows(t, &rows, reflect.TypeFor[config.NodeConfig](), "")

	page := string(must.Value(os.ReadFile(manual)))
	before, _, _ := strings.Cut(page, begin)
	_, after, _ := strings.Cut(page, end)
	want := before + begin + "| Field | Type | Meaning |\n|---|---|---|\n" + rows.String() + end + after
	if *update {
		must.Do(os.WriteFile(manual, []byte(want), 0o600))
	} else if d := configtest.Diff(want, page); d != "" {
		t.Errorf("run: go test ./agent/config/schema -run Manual -update\n%s", d)
	}
}

func TestManualsExamplesLoad(t *testing.T) {
	examples := regexp.MustCompile("(?s)```(?:yaml|mime)\n(.*?)```").FindAllStringSubmatch(
		string(must.Value(os.ReadFile("../../../docs/reference/configuration.md"))), -1)
	if len(examples) == 0 {
		t.Fatal("no examples")
	}
	for _, example := range examples {
		layers := []string{example[1]}
		if !strings.Contains(example[1], "kind:") {
			layers = []string{examples[0][1], example[1]}
		}
		_, found := configtest.Load(layers...)
		configtest.Findings(t, found)
	}
}
