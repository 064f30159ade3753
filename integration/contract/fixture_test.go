package contract

import (
	"archive/zip"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/app/savepoint"
	"github.com/rootmeta/rootmeta/region"
)

// A fixture is NAME.zip, which holds the files, and NAME.txt, which holds what [contents] said of
// the cluster that wrote them.
const fixtures = "testdata/fixtures"

// eachFixture tests a copy of each fixture that matches, unpacked in data/store.
func eachFixture(t *testing.T, pattern string, test func(t *testing.T, data string, recorded []string)) {
	paths, _ := filepath.Glob(filepath.Join(fixtures, pattern+".zip"))
	if len(paths) == 0 {
		t.Fatalf("no fixture matches %s", pattern)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			data, recorded := unpack(t, path)
			test(t, data, recorded)
		})
	}
}

func unpack(t *testing.T, path string) (data string, recorded []string) {
	archive, err := zip.OpenReader(path)
	must(t, err)
	defer archive.Close()
	data = t.TempDir()
	must(t, os.CopyFS(filepath.Join(data, "store"), archive))
	text, err := os.ReadFile(strings.TrimSuffix(path, ".zip") + ".txt")
	must(t, err)
	return data, linesOf(text)
}

func TestEveryDirectoryStoreOpensWhole(t *testing.T) {
	eachFixture(t, "store-*-"+directoryLayout, checkDirectoryStore)
}

func TestEveryS3StoreOpensWhole(t *testing.T) { eachFixture(t, "store-*-"+s3Layout, checkS3Store) }

func TestEverySavepointRestoresWhole(t *testing.T) { eachFixture(t, "savepoint-*", checkSavepoint) }

func checkDirectoryStore(t *testing.T, data string, recorded []string) {
	checkStore(t, func() cluster { return startStandalone(t, data) }, recorded)
}

func checkS3Store(t *testing.T, data string, recorded []string) {
	checkStore(t, func() cluster { return startRoles(t, data, s3Layout, node.Config{}) }, recorded)
}

func checkSavepoint(t *testing.T, data string, recorded []string) {
	c := startRoles(t, t.TempDir(), directoryLayout, node.Config{})
	restore(t, c, filepath.Join(data, "store"), savepoint.Options{Users: savepoint.IfFitting})
	holds(t, c, recorded, append(savedKinds, "user")...)
	change(t, c, recorded)
}

func restore(t *testing.T, c cluster, dir string, options savepoint.Options) {
	t.Helper()
	saved, err := savepoint.Open(t.Context(), dir)
	must(t, err)
	must(t, saved.Verify(t.Context(), nil))
	plan, err := savepoint.Prepare(t.Context(), c.Client, saved, options, nil)
	must(t, err)
	must(t, plan.Restore(t.Context(), nil))
}

// checkStore opens a store, changes it, and opens it again, by when it holds old files and new.
func checkStore(t *testing.T, start func() cluster, recorded []string) {
	ctx, c := t.Context(), start()
	holds(t, c, recorded, storedKinds...)
	if lost := without(only(recorded, "history"), history(t, c)); len(lost) > 0 {
		t.Errorf("the history has lost %q", lost)
	}
	if changed, err := c.Admin().PauseBalancer(ctx); changed || err != nil {
		t.Errorf("the balancer is no longer paused: %v", err)
	}
	route, err := c.Table(orders).Locate(ctx, deletedKey)
	if must(t, err); route.Epoch <= noted(t, recorded, "epoch") {
		t.Errorf("%s has an epoch that was used before", route)
	}
	version, err := c.Table(orders).Put(ctx, deletedKey, map[string]string{"back": "again"}, client.IfVersion(0))
	if must(t, err); version <= noted(t, recorded, "deleted") {
		t.Errorf("a deleted row has come back with the version %d, which is no higher than it had", version)
	}
	if c.Node != nil { // Only that has authentication.
		user := c.As(strings.TrimPrefix(only(recorded, "token")[0], "token "))
		_, err := user.Table(orders).Get(ctx, deletedKey)
		must(t, err)
		if _, err := user.Table(merged).Get(ctx, "a"); !errors.Is(err, region.ErrDenied) {
			t.Errorf("a read with no grant: %v", err)
		}
	}
	change(t, c, recorded)
	changed := contents(t, c)
	c.Crash()
	holds(t, start(), changed, storedKinds...)
}

// change lets any messages through. It then writes, splits, merges and checkpoints, and sees that only the written row differs.
func change(t *testing.T, c cluster, recorded []string) {
	t.Helper()
	if len(only(recorded, "message")) > 0 {
		releaseMail(t, c)
	}
	ctx, admin, want := t.Context(), c.Admin(), contents(t, c)
	row, err := c.Table(orders).Get(ctx, orderKey(3))
	must(t, err)
	before, line := row.Version, slices.Index(want, rowLine(orders, row))
	row.Version, err = c.Table(orders).Put(ctx, row.Key, map[string]string{"later": "yes"}, client.IfVersion(before))
	row.Columns["later"] = "yes"
	want[line] = rowLine(orders, row)
	if must(t, err); row.Version <= before {
		t.Errorf("the version went from %d to %d", before, row.Version)
	}
	must(t, errors.Join(second(admin.Split(ctx, orders, orderKey(5))), second(admin.Merge(ctx, orders, orderKey(20))), second(admin.Checkpoint(ctx, orders))))
	holds(t, c, want, "row")
}

// holds fails unless the cluster's contents of some kinds are just those wanted, and `check` finds no fault.
func holds(t *testing.T, c cluster, want []string, kinds ...string) {
	t.Helper()
	got, want := only(contents(t, c), kinds...), only(want, kinds...)
	ofObjects := func(line string) bool { return strings.HasPrefix(strings.Fields(line)[1], storm.Counters) }
	if !slices.ContainsFunc(want, ofObjects) { // The fixture is older than they are, and the program has made the table.
		got = slices.DeleteFunc(got, ofObjects)
	} else if slices.ContainsFunc(want, func(line string) bool { return strings.HasPrefix(line, "row "+storm.Counters) }) {
		for _, key := range objectKeys { // The alarm is still set, so this changes nothing.
			must(t, second(storm.Arm.Call(t.Context(), c.Client, key, time.Now())))
		}
		got = only(contents(t, c), kinds...)
	}
	if lost, extra := without(want, got), without(got, want); len(lost) > 0 || len(got) != len(want) {
		t.Fatalf("lost:\n%s\nfound instead:\n%s", strings.Join(lost, "\n"), strings.Join(extra, "\n"))
	}
	faults, err := c.Admin().Check(t.Context())
	faults = slices.DeleteFunc(faults, func(f client.Fault) bool { return f.Table == inGroup && f.Kind == "unassigned" }) // Nobody has joined it.
	if err != nil || len(faults) > 0 {
		t.Fatalf("check: %+v, %v", faults, err)
	}
}

// The first word of each line of [contents] is its kind.
var (
	savedKinds  = []string{"table", "view", "range", "row", "message"}
	storedKinds = append([]string{"region", "user"}, savedKinds...)
)

// contents describes all that a cluster holds. Every fixture was recorded by it, so no line may change its form.
func contents(t *testing.T, c cluster) (lines []string) {
	t.Helper()
	ctx := t.Context()
	for info, err := range c.Admin().Tables(ctx, client.ListOptions{System: true}) {
		must(t, err)
		if v := info.View; v != nil {
			lines = append(lines, fmt.Sprintf("view %s %s of %s %s [%+q, %+q) active=%v", info.Name, info.UID, v.Base, v.BaseUID, v.Keys.Start, v.Keys.End, v.Inactive == ""))
			continue
		}
		for r, err := range c.Table(info.Name).Routes(ctx, region.Range{}) {
			must(t, err)
			if lines = append(lines, "region "+r.Name()); !region.IsSystem(info.Name) {
				lines = append(lines, fmt.Sprintf("range %s [%+q, %+q)", info.Name, r.Start, r.End))
			}
		}
		if region.IsSystem(info.Name) {
			continue
		}
		lines = append(lines, fmt.Sprintf("table %s %s group=%q data_version=%d migrated=%d,%s",
			info.Name, info.UID, info.Group, info.DataVersion, max(0, info.MigratedAt.UnixMilli()), info.MigratedHash))
		if info.Name == storm.Counters {
			for _, p := range messages(t, c, every) {
				lines = append(lines, messageLine(p))
			}
		}
		if info.Kind != "own" {
			for row, err := range c.Table(info.Name).Scan(ctx, region.Range{}) {
				must(t, err)
				lines = append(lines, rowLine(info.Name, row))
			}
		}
	}
	for user, err := range c.Admin().Users(ctx) {
		must(t, err)
		for _, g := range user.Grants {
			lines = append(lines, fmt.Sprintf("user %s %s %s", user.Name, g.Right, g.Scope))
		}
	}
	return lines
}

func rowLine(table string, row client.Row) string {
	const longestShown = 64
	line := fmt.Sprintf("row %s %+q version=%d", table, row.Key, row.Version)
	for _, name := range slices.Sorted(maps.Keys(row.Columns)) {
		if value := row.Columns[name]; len(value) > longestShown {
			line += fmt.Sprintf(" %+q=sha256:%x", name, sha256.Sum256([]byte(value)))
		} else {
			line += fmt.Sprintf(" %+q=%+q", name, value)
		}
	}
	return line
}

func history(t *testing.T, c cluster) (lines []string) {
	t.Helper()
	entries, err := c.Admin().History(t.Context(), orders)
	must(t, err)
	for _, e := range entries {
		lines = append(lines, fmt.Sprintf("history %d %s %s epoch=%d", e.Time.UnixMilli(), e.Event, e.Route.Name(), e.Route.Epoch))
	}
	return lines
}

func only(lines []string, kinds ...string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		kind, _, _ := strings.Cut(line, " ")
		return !slices.Contains(kinds, kind)
	})
}

// noted returns the number on the one line of a kind.
func noted(t *testing.T, lines []string, kind string) uint64 {
	t.Helper()
	n, err := strconv.ParseUint(strings.TrimPrefix(only(lines, kind)[0], kind+" "), 10, 64)
	must(t, err)
	return n
}

func second[T any](_ T, err error) error { return err }
