package proxy_test

import (
	"bytes"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/printer"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "Write testdata/api.txt.")

// What is exported stays for ever, so each addition must be made on purpose, and none may name an internal type.
func TestPublicAPI(t *testing.T) {
	var api bytes.Buffer
	for _, name := range []string{"authn", "filters", "proxy", "tenancy"} {
		paths, _ := filepath.Glob("../" + name + "/*.go")
		var declarations []string
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
			declarations = append(declarations, exportsOf(t, path)...)
		}
		slices.Sort(declarations)
		fmt.Fprintf(&api, "package %s\n\n%s\n\n", name, strings.Join(declarations, "\n"))
	}
	if *update {
		_ = os.WriteFile("testdata/api.txt", api.Bytes(), 0o600)
	}
	if recorded, _ := os.ReadFile("testdata/api.txt"); !bytes.Equal(recorded, api.Bytes()) {
		t.Error("the API has changed. If it has only grown, and on purpose, run this test with -update")
	}
}

func exportsOf(t *testing.T, path string) (declarations []string) {
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	imports := slices.Clone(file.Imports)
	ast.FileExports(file)
	for _, declaration := range file.Decls {
		if function, ok := declaration.(*ast.FuncDecl); ok {
			function.Body = nil
		}
		var text strings.Builder
		_ = printer.Fprint(&text, token.NewFileSet(), declaration)
		if regexp.MustCompile(`^func \(\w+ \*?[a-z]`).MatchString(text.String()) {
			continue
		}
		declarations = append(declarations, text.String())
		for _, imported := range imports {
			if name := strings.Trim(imported.Path.Value, `"`); strings.Contains(name, "/internal/") && strings.Contains(text.String(), filepath.Base(name)+".") {
				t.Errorf("%s names %s:\n%s", path, name, &text)
			}
		}
	}
	return declarations
}
