package contract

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
	{"server"},
	{"internal/app/cli"},
	{"internal/app/demo"},
	{"internal/app/node"},
	{"internal/app/ui", "internal/app/metrics", "internal/app/api", "internal/app/proxy"},
	{"internal/app/gateway", "internal/app/access"},
	{"internal/app/admit"},
	{"internal/app/autoshard", "internal/app/show"},
	{"internal/app/ingest", "internal/app/savepoint", "internal/app/identity"},
	{"internal/app/memlimit", "internal/app/otlp", "internal/rpc/local"},
	{"master"},
	{"master/internal/repair", "master/internal/rebuild", "master/internal/migration"},
	{"master/internal/salvage"},
	{"master/internal/bulk", "master/internal/check", "master/internal/autopilot"},
	{"master/internal/schema", "master/internal/failover", "master/internal/sweep"},
	{"master/internal/reshape", "master/internal/trail"},
	{"master/internal/systable"},
	{"master/internal/servers", "master/internal/keylock"},
	{"master/internal/job"},
	{"master/internal/state"},
	{"master/internal/change", "master/internal/planner", "master/internal/policy", "master/internal/wording"},
	{"internal/engine/index", "internal/engine/objects"},
	{"internal/engine/rowstore"},
	{"internal/engine/host"},
	{"internal/engine/owner", "internal/engine/follower"},
	{"internal/engine/rows", "internal/engine/suspects", "internal/engine/ticket"},
	{"internal/engine/shard", "internal/engine/wakeup"},
	{"internal/store/location"},
	{"internal/store/s3", "internal/store/postgres", "internal/store/wal", "internal/store/format", "internal/store/groups"},
	{"internal/store/commits"},
	{"internal/store"},
	{"regionserver", "object"},
	{"internal/method/ambient"},
	{"client"},
	{"internal/session", "internal/method", "internal/member"},
	{"internal/catalog", "internal/coord/discover", "internal/member/lease", "internal/catalog/audit", "internal/member/probe"},
	{"internal/coord"},
	{"internal/rpc"},
	{"internal/wire"},
	{"locator", "internal/route/followers", "internal/route/keysample", "internal/route/tiling"},
	{"root"},
	{"meta"},
	{"internal/route/routerow", "internal/method/objectrow", "internal/method/codec"},
	{"region"},
	{"internal/base"},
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
	err := filepath.WalkDir(top, func(_ string, entry fs.DirEntry, err error) error {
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
	list.Dir, list.Stderr = top, &complaints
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

// layerOf finds the narrowest tree that has a package. The depth is -1 if there is none.
func layerOf(name string) (depth int, tree string) {
	depth = -1
	for i, trees := range layers {
		for _, candidate := range trees {
			if within(name, candidate) && len(candidate) > len(tree) {
				depth, tree = i, candidate
			}
		}
	}
	return depth, tree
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
			if depth < 0 || tree == "master" && p.name != tree {
				t.Errorf("%s is in no layer: add it to this test", p.name)
			}
			for _, name := range p.imports {
				if below, its := layerOf(name); below >= 0 && below <= depth && its != tree {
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
	t.Run("the libraries link only the API of OpenTelemetry", func(t *testing.T) {
		for _, p := range fromDown("regionserver") {
			forbid(t, p, p.links, "go.opentelemetry.io/otel/sdk", "go.opentelemetry.io/otel/exporters", "go.opentelemetry.io/proto")
		}
	})
	t.Run("a client links nothing of the server's half of gRPC", func(t *testing.T) {
		for _, p := range fromDown("client") {
			if p.name != "internal/rpc/rpcserver" {
				forbid(t, p, p.links, "internal/rpc/rpcserver", "google.golang.org/grpc/reflection")
				forbid(t, p, p.imports, "google.golang.org/grpc/mem", "google.golang.org/grpc/encoding", "google.golang.org/grpc/experimental")
			}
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
	t.Run("the master's decisions are given no store, server or state", func(t *testing.T) {
		for _, p := range packages {
			if p.name == "master/internal/change" || p.name == "master/internal/policy" || p.name == "master/internal/planner" {
				forbid(t, p, p.imports, "context", "os", "net", "google.golang.org/grpc", "internal/store", "internal/coord", "internal/engine")
			}
		}
	})
	t.Run("Badger and the S3 SDK each have one package", func(t *testing.T) {
		for _, p := range packages {
			if p.name != "internal/engine/rows/chunk/disk" {
				forbid(t, p, p.imports, badger)
			}
			if p.name != "internal/store/s3" && !within(p.name, "integration") {
				forbid(t, p, p.imports, awsSDK)
			}
		}
	})
	t.Run("the rows know nothing of the index", func(t *testing.T) {
		for _, p := range packages {
			if within(p.name, "internal/engine/rows") || p.name == "internal/engine/rowstore" || within(p.name, "internal/engine/host") {
				forbid(t, p, p.imports, "meta", "root")
			}
		}
	})
}
