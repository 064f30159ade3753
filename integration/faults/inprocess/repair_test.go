package inprocess

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// An accident is a cluster on real files, with a table t that is cut at "m", for a test to damage.
type accident struct {
	*testing.T
	config  node.Config
	cluster *harness.Cluster
	client  *client.Client
	highest uint64 // of the versions given out
}

func newAccident(t *testing.T) *accident {
	a := &accident{T: t, config: node.Config{Data: t.TempDir()}}
	a.boot()
	_, err := a.client.Admin().PauseBalancer(t.Context())
	must(t, errors.Join(err, a.client.Admin().CreateTable(t.Context(), "t", client.TableSpec{SplitKeys: []string{"m"}})))
	return a
}

func (a *accident) boot() {
	a.cluster = harness.Standalone(a.T, a.config)
	a.client = a.cluster.Dial()
}

func (a *accident) put(keys ...string) {
	for _, key := range keys {
		version, err := a.client.Table("t").Put(a.Context(), key, map[string]string{"v": "value of " + key})
		must(a.T, err)
		a.highest = max(a.highest, version)
	}
}

func (a *accident) checkpoint(table string) {
	_, err := a.client.Admin().Checkpoint(a.Context(), table)
	must(a.T, err)
}

// strike stops the cluster, harms the region that holds a key, and starts it again.
func (a *accident) strike(table, key string, harm func(region.Route)) {
	victim, err := a.cluster.Dial().Table(table).Locate(a.Context(), key)
	must(a.T, err)
	a.cluster.Crash()
	harm(victim)
	a.boot()
}

func (a *accident) flip(text string) func(region.Route) {
	return func(r region.Route) { damage(a.T, a.config.Data, r, text) }
}

// garble overwrites the region's files that match a pattern.
func (a *accident) garble(pattern string) func(region.Route) {
	return func(r region.Route) {
		files, _ := filepath.Glob(filepath.Join(a.config.Data, "store", "shards", r.UID, r.Hash(), pattern))
		for _, file := range files {
			must(a.T, os.WriteFile(file, []byte("garbage"), 0o600))
		}
	}
}

// repair plans and then repairs. Both must find each of the texts.
func (a *accident) repair(table, key string, texts ...string) {
	a.Helper()
	plan, err := a.client.Admin().PlanRepair(a.Context(), table, key)
	must(a.T, err)
	done, err := a.client.Admin().Repair(a.Context(), table, key)
	must(a.T, err)
	for _, text := range texts {
		if said := fmt.Sprint(plan.Findings); !strings.Contains(said, text) || !strings.Contains(fmt.Sprint(done.Findings), text) {
			a.Errorf("want %q in the plan %s and in the outcome %v", text, said, done.Findings)
		}
	}
	if _, err := a.client.Admin().Repair(a.Context(), table, key); !errors.Is(err, region.ErrConflict) {
		a.Errorf("a second repair: got %v, want a refusal", err)
	}
}

// expect demands a sound cluster whose table has just these rows, also after another restart.
func (a *accident) expect(want ...string) {
	a.Helper()
	for _, restart := range []bool{false, true} {
		if restart {
			a.cluster.Crash()
			a.boot()
		}
		var got []string
		for row, err := range a.client.Table("t").Scan(a.Context(), region.Range{}) {
			if must(a.T, err); row.Columns["v"] == "value of "+row.Key {
				got = append(got, row.Key)
			}
		}
		faults, err := a.client.Admin().Check(a.Context())
		if must(a.T, err); !slices.Equal(got, want) || len(faults) > 0 {
			a.Fatalf("got the rows %q and the faults %v, want %q and none", got, faults, want)
		}
	}
}

func (a *accident) expectFreshVersion() {
	a.Helper()
	version, err := a.client.Table("t").Put(a.Context(), "a", map[string]string{"v": "value of a"})
	if must(a.T, err); version <= a.highest {
		a.Errorf("version %d was given out after %d", version, a.highest)
	}
	a.highest = version
}

func TestRepairKeepsTheImageAndTheJournalOnBothSidesOfTheDamage(t *testing.T) {
	a := newAccident(t)
	a.put("\x00", "a", "z")
	a.checkpoint("t")
	a.put("b", "c", "d")
	a.strike("t", "a", a.flip("value of c"))

	_, err := a.client.Admin().PlanRepair(t.Context(), "t", "a")
	must(t, err)
	if _, err := a.client.Table("t").Get(t.Context(), "a"); !errors.Is(err, region.ErrDamaged) {
		t.Fatalf("after a plan: got %v, want the damage still", err)
	}
	if _, err := a.client.Admin().Repair(t.Context(), "t", "z"); !errors.Is(err, region.ErrConflict) {
		t.Fatalf("a sound region: got %v, want a refusal", err)
	}
	a.repair("t", "a", "journal.", "4 rows: the state is good up to journal id 3, and 1 sound write", "written at journal id 4;")
	a.expect("\x00", "a", "b", "d", "z")
	a.expectFreshVersion()

	kept, _ := filepath.Glob(filepath.Join(a.config.Data, "store", "damaged", "*", "*", "*", "journal.*"))
	if !slices.ContainsFunc(kept, func(file string) bool {
		content, _ := os.ReadFile(file)
		return strings.Contains(string(content), "value of d")
	}) {
		t.Errorf("none of %v is the damaged journal", kept)
	}
}

func TestRepairOfAShardWithNothingGoodMakesItEmptyAndVersionsStillRise(t *testing.T) {
	a := newAccident(t)
	a.put("a", "b", "z")
	for range 2 {
		a.strike("t", "a", a.garble("[ij]*"))
		a.repair("t", "a", "the region becomes empty")
		a.expect("z")
		a.expectFreshVersion()
	}
}

func TestRepairKeepsTheSoundChunksWhenNoImageIsWhole(t *testing.T) {
	a := newAccident(t)
	a.put("a", "b", "z")
	a.checkpoint("t")
	_, err := a.client.Admin().Merge(t.Context(), "t", "m")
	must(t, err)
	a.strike("t", "a", func(r region.Route) {
		chunks, _ := filepath.Glob(filepath.Join(a.config.Data, "store", "shards", r.UID, "*", "chunk.*"))
		for _, file := range chunks {
			if content, _ := os.ReadFile(file); strings.Contains(string(content), "value of z") {
				must(t, os.Remove(file))
			}
		}
	})
	a.repair("t", "a", "is missing", "2 rows: the sound chunks", `of the keys [z, z\x00)`)
	a.expect("a", "b")
}

func TestRepairFromABackupReplacesOneRegionsRows(t *testing.T) {
	a := newAccident(t)
	a.put("a", "b")
	var saved []client.Row
	for row, err := range a.client.Table("t").Scan(t.Context(), region.Range{}) {
		must(t, err)
		saved = append(saved, row)
	}
	a.put("c", "d", "z")
	a.strike("t", "a", a.flip("value of a"))
	plan, err := a.client.Admin().PlanRepair(t.Context(), "t", "a")
	must(t, err)
	backup := client.Backup{UID: "another", Rows: func(yield func(client.Row, error) bool) {
		_ = yield(saved[0], nil) && yield(saved[1], nil)
	}}
	if _, err := a.client.Admin().RepairFrom(t.Context(), "t", "a", backup); !errors.Is(err, region.ErrInvalid) {
		t.Fatalf("another table's rows: got %v, want a refusal", err)
	}
	backup.UID = plan.UID
	_, err = a.client.Admin().RepairFrom(t.Context(), "t", "a", backup)
	must(t, err)
	a.expect("a", "b", "z")
	if row, err := a.client.Table("t").Get(t.Context(), "b"); err != nil || row.Version != saved[1].Version {
		t.Errorf("got %+v, %v; want %+v", row, err, saved[1])
	}
	a.expectFreshVersion()
}

func TestRepairRebuildsTheIndexAfterAFullRestart(t *testing.T) {
	for name, test := range map[string]struct {
		cuts       []string // of .META., within t
		table, key string
		says       string
	}{
		"-ROOT-":                 {[]string{"g"}, region.RootTable, "", "2 found in the store"},
		"all of .META.":          {nil, region.MetaTable, "", "[m, x) of t"},
		"the start of .META.":    {[]string{"e"}, region.MetaTable, "", "is rebuilt"},
		"the middle of .META.":   {[]string{"b", "n"}, region.MetaTable, meta.Boundary("t", "b"), "[m, x) of t"},
		"after an idle straddle": {[]string{"n"}, region.MetaTable, meta.Boundary("t", "n"), "1 found in the store"},
	} {
		t.Run(name, func(t *testing.T) {
			a := newAccident(t)
			must(t, a.client.Admin().DropTable(t.Context(), "t"))
			must(t, a.client.Admin().CreateTable(t.Context(), "t", client.TableSpec{SplitKeys: []string{"m", "x"}}))
			a.put("a", "d", "z")
			_, err := a.client.Admin().Split(t.Context(), "t", "c")
			for _, cut := range test.cuts {
				must(t, err)
				_, err = a.client.Admin().Split(t.Context(), region.MetaTable, meta.Boundary("t", cut))
			}
			must(t, err)
			a.strike(test.table, test.key, a.garble("[ij]*"))
			a.repair(test.table, test.key, test.says)
			a.put("p")
			a.expect("a", "d", "p", "z")
		})
	}
}

func TestRepairMendsTwoNeighboursInTheIndexOneAfterTheOther(t *testing.T) {
	a := newAccident(t)
	a.put("a")
	cut := meta.Boundary("t", "p")
	_, err := a.client.Admin().Split(t.Context(), region.MetaTable, cut)
	must(t, err)
	right, err := a.client.Table(region.MetaTable).Locate(t.Context(), cut)
	must(t, err)
	a.strike(region.MetaTable, "", func(left region.Route) {
		a.garble("[ij]*")(left)
		a.garble("[ij]*")(right)
	})
	a.repair(region.MetaTable, "", "[m, p) of t")
	a.repair(region.MetaTable, cut, "[p, ) of t")
	a.put("n", "z")
	a.expect("a", "n", "z")
}

func TestRepairOfTheIndexAndThenTheCatalogKeepsWhatWasNotDamaged(t *testing.T) {
	a := newAccident(t)
	a.put("a", "z")
	for _, database := range []string{"doomed", "later"} {
		must(t, a.client.Admin().CreateDatabase(t.Context(), database))
	}
	catalog, err := a.client.Table(region.CatalogTable).Locate(t.Context(), "")
	must(t, err)
	a.strike(region.MetaTable, "", func(index region.Route) {
		a.garble("[ij]*")(index)
		a.flip("doomed")(catalog)
	})
	a.repair(region.MetaTable, "", "damaged too")
	a.repair(region.CatalogTable, "", "the state is good up to journal id 6", "written at journal id 7;")
	if err := a.client.Admin().CreateDatabase(t.Context(), "later"); !errors.Is(err, region.ErrExists) {
		t.Errorf("got %v, want the database that was made after the damage", err)
	}
	a.expect("a", "z")
}

func TestRepairKeepsPlainWritesAfterTheDamageAndNamesConditionalOnes(t *testing.T) {
	a := newAccident(t)
	a.put("a", "b", "c")
	lostVersion, table := a.highest, a.client.Table("t")
	_, err := table.Write(t.Context(), []client.Mutation{
		{Key: "a", Delete: true},
		{Key: "c", Columns: map[string]string{"v": "value of c"}, IfVersion: new(uint64(0))}, // It fails, because of the write that is lost.
		{Key: "d", Columns: map[string]string{"v": "value of d"}},
	})
	must(t, err)
	a.put("e", "f")
	a.strike("t", "a", func(r region.Route) {
		a.flip("value of c")(r)
		a.flip("value of e")(r)
	})
	a.repair("t", "a", "written at journal id 3;", "written at journal id 5;", "the write to c at journal id 4")
	a.expect("b", "d", "f")
	if row, err := a.client.Table("t").Get(t.Context(), "d"); err != nil || row.Version <= a.highest {
		t.Errorf("got %+v, %v; want a version that was never given out, as %d was", row, err, lostVersion)
	}
}

func TestRepairKeepsTheJournalBehindADamagedHeaderOrFirstEntry(t *testing.T) {
	for text, want := range map[string][]string{"RMjh": {"a", "b", "c"}, "value of a": {"b", "c"}} {
		a := newAccident(t)
		a.put("a", "b", "c")
		a.strike("t", "a", func(r region.Route) {
			files, _ := filepath.Glob(filepath.Join(a.config.Data, "store", "shards", r.UID, r.Hash(), "journal.*"))
			content, err := os.ReadFile(files[0])
			must(t, err)
			content[strings.Index(string(content), text)] ^= 1
			must(t, os.WriteFile(files[0], content, 0o600))
		})
		a.repair("t", "a", "sound writes")
		a.expect(want...)
	}
}

func TestRepairOfTheCatalogRevivesNoUserUnasked(t *testing.T) {
	for keep, want := range map[bool][]string{false: {"later"}, true: {"dropped", "later"}} {
		a := newAccident(t)
		admin := a.client.Admin()
		_, err := admin.CreateUser(t.Context(), "dropped")
		must(t, errors.Join(err, admin.DropUser(t.Context(), "dropped")))
		_, err = admin.CreateUser(t.Context(), "later")
		must(t, err)
		a.strike(region.CatalogTable, "", func(r region.Route) {
			files, _ := filepath.Glob(filepath.Join(a.config.Data, "store", "shards", r.UID, r.Hash(), "journal.*"))
			content, err := os.ReadFile(files[0])
			must(t, err)
			content[strings.LastIndex(string(content), "user/dropped")] ^= 1
			must(t, os.WriteFile(files[0], content, 0o600))
		})
		repair := a.client.Admin().Repair
		if keep {
			repair = a.client.Admin().RepairKeepingUsers
		}
		done, err := repair(t.Context(), region.CatalogTable, "")
		must(t, err)
		var got []string
		for u, err := range a.client.Admin().Users(t.Context()) {
			must(t, err)
			got = append(got, u.Name)
		}
		if !slices.Equal(got, want) || !strings.Contains(fmt.Sprint(done.Findings), "user dropped,") {
			t.Errorf("keeping users is %v: got %q and %v, want %q", keep, got, done.Findings, want)
		}
	}
}

func TestHealthNamesADamagedTableUntilItIsRepaired(t *testing.T) {
	for _, table := range []string{"t", region.RootTable, region.MetaTable, region.CatalogTable} {
		t.Run(table, func(t *testing.T) {
			t.Parallel()
			a := newAccident(t)
			a.put("a")
			a.strike(table, "", a.garble("[ij]*"))
			await := func(what string, done func(problems []string) bool) {
				t.Helper()
				ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
				defer cancel()
				for {
					problems, err := a.client.Session().Problems(ctx)
					if err == nil && done(problems) {
						return
					} else if wait.Sleep(ctx, 20*time.Millisecond) != nil {
						t.Fatalf("got %q, %v; want %s", problems, err, what)
					}
				}
			}
			if table == "t" {
				if _, err := a.client.Table("t").Get(t.Context(), "a"); !errors.Is(err, region.ErrDamaged) {
					t.Fatalf("got %v, want damage", err)
				}
			}
			await("damage", func(problems []string) bool { return strings.Contains(fmt.Sprint(problems), table+" is damaged") })
			a.repair(table, "")
			await("no problem", func(problems []string) bool { return len(problems) == 0 })
		})
	}
}
