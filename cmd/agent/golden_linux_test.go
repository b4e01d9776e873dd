package main

import (
	"cmp"
	"encoding"
	"encoding/json"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/inspect"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
	"azure-node-agent/test/must"
)

var update = flag.Bool("update", false, "rewrite the golden files in testdata")

// jsonTypes are the documents that no one run shows in full. Those "on disk" are read by the next release.
var jsonTypes = map[string]reflect.Type{
	"status, and the report": reflect.TypeFor[inspect.Status](),
	"doctor":                 reflect.TypeFor[inspect.Checkup](),
	"rollback --list":        reflect.TypeFor[report.Revisions](),
	"drain":                  reflect.TypeFor[drainResult](),
	"uncordon":               reflect.TypeFor[uncordonResult](),
	"config user-data":       reflect.TypeFor[userDataResult](),
	"pool status":            reflect.TypeFor[poolStatusResult](),
	"pool pause, resume":     reflect.TypeFor[poolResult](),
	"on disk: index":         reflect.TypeFor[store.Index](),
	"on disk: history":       reflect.TypeFor[store.History](),
	"on disk: attributes":    reflect.TypeFor[host.Attributes](),
	"on disk: service":       reflect.TypeFor[host.Program](),
}

func TestGoldenHelp(t *testing.T) {
	var all strings.Builder
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		args := strings.Fields(command.CommandPath() + " --help")[1:]
		fmt.Fprintf(&all, "==== %s\n%s", command.CommandPath(), printed(t, args...))
		command.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if f.Hidden {
				fmt.Fprintf(&all, "Hidden flag: --%s\n", f.Name)
			}
		})
		for _, child := range command.Commands() {
			visit(child)
		}
	}
	visit(rootCommand())
	matchGolden(t, "help.txt", all.String())
}

func TestGoldenSchema(t *testing.T) {
	matchGolden(t, "schema.json", printed(t, "config", "schema"))
}

func TestGoldenExitCodes(t *testing.T) {
	var lines []string
	for name, value := range constantsOf(reflect.TypeFor[fault.Code]()) {
		lines = append(lines, fmt.Sprintf("%3s %s\n", value, name))
	}
	slices.Sort(lines)
	matchGolden(t, "exit-codes.txt", strings.Join(lines, ""))
}

func TestGoldenJSONFields(t *testing.T) {
	documents := map[string][]string{}
	for name, document := range jsonTypes {
		documents[name] = fieldsOfType("", document)
	}
	for name, flags := range map[string][]string{
		"version":         nil,
		"steps":           {"--root", t.TempDir(), "--config", "../../examples/worker.yaml"},
		"config validate": {"--root", t.TempDir(), "--config", "testdata/invalid.yaml"},
	} {
		var document any
		output := printed(t, slices.Concat(strings.Fields(name), flags, []string{"--output", "json"})...)
		if err := json.Unmarshal([]byte(output), &document); err != nil {
			t.Fatalf("agent %s: %v in %q", name, err, output)
		}
		documents[name] = fieldsOfValue("", document)
	}
	var all strings.Builder
	for _, name := range slices.Sorted(maps.Keys(documents)) {
		slices.Sort(documents[name])
		fmt.Fprintf(&all, "==== %s\n%s\n", name, strings.Join(slices.Compact(documents[name]), "\n"))
	}
	matchGolden(t, "json-fields.txt", all.String())
}

func matchGolden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		must.Do(os.WriteFile(path, []byte(got), 0o644))
	}
	want := string(must.Value(os.ReadFile(path)))
	if diff := gocmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")); diff != "" {
		t.Errorf("users depend on %s, which has changed (-was +is):\n%s\n"+
			"If nothing of theirs breaks: go test ./cmd/agent -run Golden -update", path, diff)
	}
}

// printed returns the standard output of a command line, which must print something.
func printed(t *testing.T, args ...string) string {
	t.Helper()
	file := must.Value(os.Create(filepath.Join(t.TempDir(), "stdout")))
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = file
	root := rootCommand()
	root.SetArgs(args)
	err := root.ExecuteContext(t.Context())
	must.Do(file.Close())
	output := must.Value(os.ReadFile(file.Name()))
	if len(output) == 0 {
		t.Fatalf("agent %q printed nothing: %v", args, err)
	}
	return string(output)
}

// fieldsOfValue gives a line for each leaf of decoded JSON, with its path and its type.
func fieldsOfValue(path string, value any) (lines []string) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			lines = append(lines, fieldsOfValue(path+"."+name, field)...)
		}
	case []any:
		for _, item := range value {
			lines = append(lines, fieldsOfValue(path+"[]", item)...)
		}
	default:
		lines = fieldsOfType(path, reflect.TypeOf(value))
	}
	return lines
}

// fieldsOfType is fieldsOfValue for all that a type can encode, with the values of each enumeration.
func fieldsOfType(path string, t reflect.Type) (lines []string) {
	switch kind := t.Kind(); {
	case t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return []string{path + " string"}
	case kind == reflect.Pointer:
		return fieldsOfType(path, t.Elem())
	case kind == reflect.Slice:
		return fieldsOfType(path+"[]", t.Elem())
	case kind == reflect.Map:
		return fieldsOfType(path+".*", t.Elem())
	case kind == reflect.Bool:
		return []string{path + " boolean"}
	case kind == reflect.String:
		values := slices.Sorted(maps.Values(constantsOf(t)))
		return []string{path + " " + cmp.Or(strings.Join(values, " | "), "string")}
	case kind != reflect.Struct:
		return []string{path + " number"}
	}
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && name == "" {
			lines = append(lines, fieldsOfType(path, field.Type)...)
		} else if field.IsExported() && name != "-" {
			name = cmp.Or(name, field.Name)
			if strings.Contains(options, "omit") {
				name += "?"
			}
			lines = append(lines, fieldsOfType(path+"."+name, field.Type)...)
		}
	}
	return lines
}

// constantsOf reads the names and values of a type's constants from its source, since reflection has none.
func constantsOf(t reflect.Type) map[string]string {
	dir, ours := strings.CutPrefix(t.PkgPath(), "azure-node-agent/")
	if !ours {
		return nil
	}
	constants := map[string]string{}
	for _, path := range must.Value(filepath.Glob(filepath.Join("../..", dir, "*.go"))) {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		for node := range ast.Preorder(must.Value(parser.ParseFile(token.NewFileSet(), path, nil, 0))) {
			if spec, ok := node.(*ast.ValueSpec); ok && len(spec.Values) == 1 && types.ExprString(spec.Type) == t.Name() {
				constants[spec.Names[0].Name] = types.ExprString(spec.Values[0])
			}
		}
	}
	return constants
}
