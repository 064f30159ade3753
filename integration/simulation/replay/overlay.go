package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	module     = "github.com/rootmeta/rootmeta/"
	simulation = module + "integration/simulation"
)

// A patch replaces text that occurs once in a file of a package.
type patch struct{ pkg, file, old, new string }

// seeding is added to the runtime. Only the goroutines of a synctest bubble draw on the seed.
const seeding = `
var replaySeed, replayState uint64

func Replay(seed uint64) { replaySeed, replayState = seed, seed }

func replaying(gp *g) bool { return replaySeed != 0 && gp.bubble != nil }

//go:linkname replayRand
func replayRand() uint64 {
	if replaySeed == 0 {
		return rand()
	}
	replayState += 0x9e3779b97f4a7c15
	hi, lo := math.Mul64(replayState, replayState^0xe7037ed1a0b428db)
	return hi ^ lo
}

`

const oldestChildFirst = `for len(c.children) > 0 {
	var child canceler
	for other, n := range c.children {
		if child == nil || n < c.children[child] {
			child = other
		}
	}
	delete(c.children, child)
`

// patches take out each source of chance that a simulation meets.
var patches = []patch{
	{"runtime", "rand.go", "var readRandomFailed bool\n", "var readRandomFailed bool\n" + seeding},
	// The keys of hash functions.
	{"runtime", "rand.go", "globalRand.state.Init(*seed)", "globalRand.state.Init([32]byte{})"},
	// The order of maps. It draws nothing, since maps that are built on first use would shift every later draw.
	{"runtime", "rand.go", "func rand() uint64 {\n", "func rand() uint64 {\nif replaying(getg()) { return replaySeed * 0x9e3779b97f4a7c15 }\n"},
	{"math/rand/v2", "rand.go", "runtime_rand runtime.rand", "runtime_rand runtime.replayRand"},
	// Which case of a select is taken, which of two timers fires first, and whether a goroutine that wakes runs next.
	{"runtime", "select.go", "cheaprandn(uint32(norder + 1))", "replayRand() % uint64(norder+1)"},
	{"runtime", "time.go", "t.rand = cheaprand()", "t.rand = uint32(replayRand())"},
	{"runtime", "proc.go", "randomizeScheduler && next && randn(2) == 0", "next && replaying(gp) && replayRand()%2 == 0"},
	// What goes by the real clock, or by how long the process has run: preemption, and the fairness of queues and mutexes.
	{"runtime", "proc.go", "func retake(now int64) uint32 {\n", "func retake(now int64) uint32 {\nif replaySeed != 0 { return 0 }\n"},
	{"runtime", "proc.go", "pp.schedtick%61 == 0 &&", "replaySeed == 0 && pp.schedtick%61 == 0 &&"},
	{"runtime", "sema.go", "func internal_sync_nanotime() int64 {\n", "func internal_sync_nanotime() int64 {\nif replaySeed != 0 { return 1 }\n"},
	// Addresses: of a stack, and as the keys of maps that are gone through.
	{"context", "context.go", "type cancelCtx struct {\n", "var adopted atomic.Uint64\ntype cancelCtx struct {\n"},
	{"context", "context.go", "children map[canceler]struct{}", "children map[canceler]uint64"},
	{"context", "context.go", "make(map[canceler]struct{})", "make(map[canceler]uint64)"},
	{"context", "context.go", "p.children[child] = struct{}{}", "p.children[child] = adopted.Add(1)"},
	{"context", "context.go", "for child := range c.children {", oldestChildFirst},
	{module + "internal/member", "report.go", "for o := range known {",
		"for _, o := range slices.SortedFunc(maps.Keys(known), func(a, b *owned) int { return int(a.epoch - b.epoch) }) {"},
	{module + "internal/base/stripe", "stripe.go", "return int(stack", "return 0 * int(stack"},
	// Only for speed: with no collection to adapt it, growing stacks would take an eighth of the time.
	{"runtime", "stack.go", "startingStackSize = uint32(round2(int32(avg)))", "startingStackSize = 16 << 10"},
	{simulation, "replay_test.go", "var seedRuntime func(seed uint64)", "var seedRuntime = runtime.Replay"},
}

// patched returns the text of each file that changes, by its path.
func patched(ctx context.Context) (map[string]string, error) {
	files := map[string]string{}
	for _, p := range patches {
		dir, err := dirOf(ctx, p.pkg)
		if err != nil {
			return nil, err
		}
		path := filepath.Join(dir, p.file)
		if files[path] == "" {
			text, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			files[path] = string(text)
		}
		if n := strings.Count(files[path], p.old); n != 1 {
			return nil, fmt.Errorf("%s has %q %d times, not once: fit the patch to this version", path, p.old, n)
		}
		files[path] = strings.Replace(files[path], p.old, p.new, 1)
	}
	return files, nil
}

// writeOverlay returns the file for go's -overlay, which it writes in dir.
func writeOverlay(ctx context.Context, dir string) (string, error) {
	files, err := patched(ctx)
	if err != nil {
		return "", err
	}
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for path, text := range files {
		overlay.Replace[path] = filepath.Join(dir, strconv.Itoa(len(overlay.Replace)))
		if err := os.WriteFile(overlay.Replace[path], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	data, err := json.Marshal(overlay)
	if err != nil {
		return "", err
	}
	name := filepath.Join(dir, "overlay.json")
	return name, os.WriteFile(name, data, 0o600)
}

func dirOf(ctx context.Context, pkg string) (string, error) {
	out, err := exec.CommandContext(ctx, "go", "list", "-find", "-f", "{{.Dir}}", pkg).Output()
	if err != nil {
		return "", fmt.Errorf("finding package %s: %w", pkg, err)
	}
	return strings.TrimSpace(string(out)), nil
}
