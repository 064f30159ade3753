package integration_test

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// layers lists the packages from the top down. One may import those on later lines, and those in
// its own directory tree. Test files may import anything.
var layers = [][]string{
	{"cmd", "examples"},
	{"integration"},
	{"internal/app/cli"},
	{"internal/app/demo"},
	{"internal/app/node"},
	{"internal/app/ui", "internal/app/metrics"},
	{"internal/app/gateway", "internal/app/access"},
	{"internal/app/ingest", "internal/app/savepoint", "internal/app/identity"},
	{"master"},
	{"internal/engine/index"},
	{"internal/engine/rowstore"},
	{"internal/engine/shard"},
	{"internal/store"},
	{"regionserver"},
	{"client"},
	{"internal/catalog", "internal/coord/discover", "internal/hatch"},
	{"internal/coord"},
	{"internal/rpc"},
	{"internal/wire"},
	{"locator", "internal/followers"},
	{"root"},
	{"meta"},
	{"region"},
	{"internal/base/keysearch", "internal/base/stripe", "internal/base/tuple", "internal/base/version", "internal/base/wait"},
}

// A listedPackage names this module's packages by their directories, and others by their import paths.
type listedPackage struct {
	name    string
	imports []string
	links   []string // everything that it imports, however indirectly
}

func listPackages(t *testing.T) []listedPackage {
	t.Helper()
	// The test cache knows only what this process reads, so list every directory from here too.
	err := filepath.WalkDir("..", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}};{{join .Imports " "}};{{join .Deps " "}}`, "./...")
	var complaints strings.Builder
	list.Dir, list.Stderr = "..", &complaints
	out, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &complaints)
	}
	var packages []listedPackage
	for line := range strings.Lines(strings.ReplaceAll(string(out), "github.com/rootmeta/rootmeta/", "")) {
		fields := strings.Split(line, ";")
		packages = append(packages, listedPackage{fields[0], strings.Fields(fields[1]), strings.Fields(fields[2])})
	}
	return packages
}

func within(name, tree string) bool { return strings.HasPrefix(name+"/", tree+"/") }

// layerOf returns a depth of -1 for a package that is in no layer.
func layerOf(name string) (depth int, tree string) {
	for depth, trees := range layers {
		for _, tree := range trees {
			if within(name, tree) {
				return depth, tree
			}
		}
	}
	return -1, ""
}

// forbid fails if any of the packages that p has reached is in one of the trees.
func forbid(t *testing.T, p listedPackage, reached []string, trees ...string) {
	t.Helper()
	for _, tree := range trees {
		if i := slices.IndexFunc(reached, func(name string) bool { return within(name, tree) }); i >= 0 {
			t.Errorf("%s depends on %s", p.name, reached[i])
		}
	}
}

func TestLayers(t *testing.T) {
	const badger, awsSDK = "github.com/dgraph-io/badger", "github.com/aws"
	packages := listPackages(t)
	fromDown := func(top string) []listedPackage {
		least, _ := layerOf(top)
		return slices.DeleteFunc(slices.Clone(packages), func(p listedPackage) bool {
			depth, _ := layerOf(p.name)
			return depth < least
		})
	}

	t.Run("imports point down", func(t *testing.T) {
		for _, p := range packages {
			depth, tree := layerOf(p.name)
			if depth < 0 {
				t.Errorf("%s is in no layer: add it to this test", p.name)
			}
			for _, name := range p.imports {
				if below, _ := layerOf(name); below >= 0 && below <= depth && !within(name, tree) {
					t.Errorf("%s imports %s, which is not below it", p.name, name)
				}
			}
		}
	})
	t.Run("the libraries link neither Badger nor the S3 SDK", func(t *testing.T) {
		for _, p := range fromDown("regionserver") {
			forbid(t, p, p.links, badger, awsSDK)
		}
	})
	t.Run("the lowest layers do no I/O", func(t *testing.T) {
		for _, p := range fromDown("locator") {
			forbid(t, p, p.imports, "os", "syscall", "google.golang.org/grpc")
			if slices.Contains(p.imports, "net") {
				t.Errorf("%s imports net", p.name)
			}
		}
	})
	t.Run("the row store has all the Badger code and knows nothing of the index", func(t *testing.T) {
		for _, p := range packages {
			if within(p.name, "internal/engine/rowstore") {
				forbid(t, p, p.imports, "meta", "root")
			} else {
				forbid(t, p, p.imports, badger)
			}
		}
	})
}
