package contract

import (
	"go/ast"
	"go/build"
	"go/constant"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
)

const (
	module = "github.com/rootmeta/rootmeta/"
	top    = "../.."
)

// compiled maps the import path of each package of the module, and of all that it links, to the
// compiler's description of it.
var compiled = sync.OnceValues(func() (map[string]string, error) {
	list := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}}\t{{.Export}}", "./...")
	list.Dir, list.Stderr = top, os.Stderr
	out, err := list.Output()
	files := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), "\t")
		files[path] = file
	}
	return files, err
})

var imports = importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
	descriptions, err := compiled()
	if err != nil {
		return nil, err
	}
	return os.Open(descriptions[path])
})

// A source is one package, parsed and with its types.
type source struct {
	*types.Package
	types.Info
	files []*ast.File
}

// readPackage reads a directory of the module. It does so from source, which also tells the test cache what to watch.
func readPackage(t *testing.T, dir string) *source {
	t.Helper()
	set := token.NewFileSet()
	return checkTypes(t, module+dir, set, parseDir(t, set, dir)...)
}

func parseDir(t *testing.T, set *token.FileSet, dir string) (files []*ast.File) {
	t.Helper()
	names, err := filepath.Glob(filepath.Join(top, dir, "*.go"))
	must(t, err)
	for _, name := range names {
		if matches, _ := build.Default.MatchFile(filepath.Split(name)); matches && !strings.HasSuffix(name, "_test.go") {
			file, err := parser.ParseFile(set, name, nil, parser.SkipObjectResolution)
			must(t, err)
			files = append(files, file)
		}
	}
	return files
}

func checkTypes(t *testing.T, path string, set *token.FileSet, files ...*ast.File) *source {
	t.Helper()
	config := types.Config{Importer: imports, IgnoreFuncBodies: path != module+"internal/app/cli"} // Only jsonRecord reads them.
	s := &source{files: files, Info: types.Info{
		Types: map[ast.Expr]types.TypeAndValue{}, Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{},
	}}
	var err error
	s.Package, err = config.Check(path, set, files, &s.Info)
	must(t, err)
	return s
}

// text returns the value of an expression, if it is a constant string.
func (s *source) text(e ast.Expr) string {
	if value := s.Types[e].Value; value != nil && value.Kind() == constant.String {
		return constant.StringVal(value)
	}
	return ""
}

// literals returns the string literals of a directory that match a pattern.
func literals(t *testing.T, dir, pattern string) (found []string) {
	t.Helper()
	wanted := regexp.MustCompile(pattern)
	for _, file := range parseDir(t, token.NewFileSet(), dir) {
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.BasicLit); ok {
				if text, _ := strconv.Unquote(literal.Value); wanted.MatchString(text) {
					found = append(found, text)
				}
			}
		}
	}
	return found
}
