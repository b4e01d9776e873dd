package main

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const releasedFile = "testdata/released.txt"

var release = flag.Bool("release", false, "add today's commands, flags and Go names to "+releasedFile)

// Exit codes are constants, and config and JSON fields are struct tags, so the Go names cover them.
func TestWhatWasReleasedIsStillThere(t *testing.T) {
	content, err := os.ReadFile(releasedFile)
	if err != nil {
		t.Fatal(err)
	}
	today := append(commandLines(rootCommand()), goNames(t, os.DirFS("../.."))...)
	slices.Sort(today)
	for line := range strings.Lines(string(content)) {
		if _, found := slices.BinarySearch(today, strings.TrimSuffix(line, "\n")); !found {
			t.Errorf("released, but gone or changed: %s", line)
		}
	}
	if *release && !t.Failed() {
		if err := os.WriteFile(releasedFile, []byte(strings.Join(slices.Compact(today), "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func commandLines(command *cobra.Command) []string {
	lines := []string{"command " + command.CommandPath()}
	command.LocalFlags().VisitAll(func(f *pflag.Flag) {
		lines = append(lines, lines[0]+" --"+f.Name)
		if f.Shorthand != "" {
			lines = append(lines, lines[0]+" -"+f.Shorthand)
		}
	})
	for _, child := range command.Commands() {
		lines = append(lines, commandLines(child)...)
	}
	return lines
}

// goNames lists what the product's packages export, on any operating system.
func goNames(t *testing.T, repo fs.FS) (lines []string) {
	t.Helper()
	err := fs.WalkDir(repo, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "cmd", "internal", "test", "testdata"}, entry.Name()):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(repo, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, declaration := range file.Decls {
			for _, line := range exported(declaration) {
				lines = append(lines, "go "+path.Dir(name)+" "+line)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return lines
}

func exported(declaration ast.Decl) (lines []string) {
	if function, isFunction := declaration.(*ast.FuncDecl); isFunction {
		name := function.Name.Name
		if function.Recv != nil {
			name = strings.TrimPrefix(types.ExprString(function.Recv.List[0].Type), "*") + "." + name
		}
		if function.Name.IsExported() && token.IsExported(name) {
			lines = append(lines, name+" "+typeText(function.Type))
		}
		return lines
	}
	for _, spec := range declaration.(*ast.GenDecl).Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			if spec.Name.IsExported() {
				lines = append(lines, exportedType(spec)...)
			}
		case *ast.ValueSpec:
			for i, name := range spec.Names {
				if !name.IsExported() {
					continue
				}
				lines = append(lines, name.Name)
				if i < len(spec.Values) && spec.Type != nil {
					lines[len(lines)-1] += " = " + types.ExprString(spec.Values[i])
				}
			}
		}
	}
	return lines
}

// exportedType gives a struct a line for each field, since it may gain more. An interface may not.
func exportedType(spec *ast.TypeSpec) []string {
	structure, isStruct := spec.Type.(*ast.StructType)
	if !isStruct {
		return []string{spec.Name.Name + " " + typeText(spec.Type)}
	}
	lines := []string{spec.Name.Name + " struct"}
	for _, field := range structure.Fields.List {
		text := typeText(field.Type)
		if field.Tag != nil {
			if _, tag, found := strings.Cut(field.Tag.Value, `json:"`); found {
				text += " as " + tag[:strings.IndexAny(tag, `,"`)]
			}
		}
		if field.Names == nil {
			lines = append(lines, spec.Name.Name+" embeds "+strings.TrimSuffix(text, " as "))
		}
		for _, name := range field.Names {
			if name.IsExported() {
				lines = append(lines, spec.Name.Name+"."+name.Name+" "+text)
			}
		}
	}
	return lines
}

// typeText leaves out the names of parameters and results, which no caller depends on.
func typeText(expression ast.Expr) string {
	ast.Inspect(expression, func(node ast.Node) bool {
		if function, isFunction := node.(*ast.FuncType); isFunction {
			function.Params, function.Results = unnamed(function.Params), unnamed(function.Results)
		}
		return true
	})
	return types.ExprString(expression)
}

func unnamed(list *ast.FieldList) *ast.FieldList {
	if list == nil {
		return nil
	}
	bare := &ast.FieldList{}
	for _, field := range list.List {
		for range max(1, len(field.Names)) {
			bare.List = append(bare.List, &ast.Field{Type: field.Type})
		}
	}
	return bare
}
