package contract

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/format"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// olderStores matches the fixtures that need a migration.
var olderStores = fmt.Sprintf("store-[1-%d]-*", format.Current-1)

// A release is the store of a fixture, in memory, and what the nodes that migrate it have logged.
type release struct {
	*store.Memory
	t      *testing.T
	layout func(store.Store) store.Store

	mu  sync.Mutex
	log strings.Builder
}

func loadRelease(t *testing.T, data string) *release {
	r := &release{Memory: store.NewMemory(), t: t, layout: func(s store.Store) store.Store { return s }}
	if strings.Contains(t.Name(), s3Layout) {
		r.layout = store.WithoutAppend
	}
	files := os.DirFS(filepath.Join(data, "store"))
	must(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		contents, err := fs.ReadFile(files, name)
		return errors.Join(err, r.Create(t.Context(), name, contents))
	}))
	return r
}

func (r *release) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *release) said(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Contains(r.log.String(), text)
}

func (r *release) roles(intercept func(store.Call) error) harness.Roles {
	config := node.Config{Handlers: counters(r.t), Logger: slog.New(slog.NewTextHandler(r, nil))}
	return harness.Roles{Store: r.layout(r.View(intercept)), Config: config, Servers: 2}
}

func (r *release) format() uint64 {
	c, err := format.Read(r.t.Context(), r)
	must(r.t, err)
	return c.Format
}

func untouched(store.Call) error { return nil }

// Each write of the migration is cut off once before it is made, and once before its reply.
func TestAMigrationSurvivesACrashAtEachStep(t *testing.T) {
	eachFixture(t, olderStores, func(t *testing.T, data string, recorded []string) {
		stride := int64(1)
		if testing.Short() {
			stride = 7
		}
		for step, whole := int64(0), false; !whole; step += stride {
			synctest.Test(t, func(t *testing.T) {
				r := loadRelease(t, data)
				var writes atomic.Int64
				first, _ := r.roles(func(call store.Call) error {
					if call.Op != "get" && call.Op != "list" && call.Op != "read" && call.Op != "has" {
						writes.Add(1)
					}
					if writes.Load() > step {
						return errors.New("killed")
					}
					return nil
				}).Launch(t)
				harness.Eventually(t, "the crash", func() bool { return writes.Load() > step })
				first.Crash()
				if whole = r.said("the store is migrated"); whole && step < 10 {
					t.Errorf("the migration took only %d steps", step)
				}

				holds(t, r.roles(untouched).Start(t), recorded, storedKinds...)
				if r.format() != format.Current {
					t.Errorf("after a crash at step %d, the store has format %d", step, r.format())
				}
			})
		}
	})
}

func TestAMigrationLetsTheLossOfAShardShowThoughNobodyHasOpenedIt(t *testing.T) {
	eachFixture(t, olderStores, func(t *testing.T, data string, _ []string) {
		synctest.Test(t, func(t *testing.T) {
			r, ctx := loadRelease(t, data), t.Context()
			files := r.layout(r.Memory)
			tables, err := files.List(ctx, "shards")
			must(t, err)
			var live []region.Region
			for _, dir := range tables {
				uid := strings.TrimSuffix(dir, "/")
				hashes, err := shard.List(ctx, files, uid)
				must(t, err)
				for found, err := range shard.Describe(ctx, files, uid, hashes) {
					if must(t, err); !found.Retired {
						live = append(live, found.Region)
					}
				}
			}
			c, _ := r.roles(func(call store.Call) error {
				if r.said("the store is migrated") {
					return errors.New("killed")
				}
				return nil
			}).Launch(t)
			harness.Eventually(t, "the migration", func() bool { return r.said("the store is migrated") })
			c.Crash()

			for _, lost := range live {
				dir := "shards/" + lost.UID + "/" + lost.Hash()
				names, err := files.List(ctx, dir)
				must(t, err)
				for _, name := range names {
					must(t, files.Delete(ctx, dir+"/"+name))
				}
				if _, err := shard.Verify(ctx, files, lost, false); !errors.Is(err, region.ErrDamaged) {
					t.Errorf("%s has lost its folder, and a recovery gets %v", lost.Name(), err)
				}
			}
			if len(live) < 5 {
				t.Errorf("the fixture has only %d shards", len(live))
			}
		})
	})
}

func TestAMigrationWaitsForAnOlderNodeThatStillRuns(t *testing.T) {
	eachFixture(t, olderStores, func(t *testing.T, data string, recorded []string) {
		synctest.Test(t, func(t *testing.T) {
			r := loadRelease(t, data)
			var writes atomic.Int64
			roles := r.roles(func(call store.Call) error {
				if call.Op == "create" || call.Op == "delete" {
					writes.Add(1)
				}
				return nil
			})
			roles.Hub = coord.NewEmbedded()
			older := roles.Hub.Session()
			must(t, older.Register(t.Context(), coord.Member{Role: coord.RoleRegionServer, Server: "older:1", Format: r.format()}))
			c, started := roles.Launch(t)
			time.Sleep(time.Minute)
			if view, _ := older.View(); writes.Load() > 0 || view.Master != "" {
				t.Errorf("beside an older node, %d files were changed, and %q was elected", writes.Load(), view.Master)
			}
			if !r.said("nodes=older:1") || !r.said("waiting for a master of this release") {
				t.Error("the master and the servers do not both say what they wait for")
			}
			must(t, older.Close())
			must(t, <-started)
			holds(t, c, recorded, storedKinds...)
		})
	})
}

// The servers that wrote a fixture are still on record there, as they would be if they were frozen.
func TestAnOlderServerThatWakesAfterAMigrationServesNothing(t *testing.T) {
	const shortestLease = 400 * time.Millisecond
	eachFixture(t, olderStores, func(t *testing.T, data string, _ []string) {
		synctest.Test(t, func(t *testing.T) {
			r := loadRelease(t, data)
			var noticed sync.Map // when each death was put on notice, by start code
			c, started := r.roles(func(call store.Call) error {
				if code, is := strings.CutPrefix(call.Name, "dead/"); is && call.Op == "create" && call.Done {
					noticed.Store(code, time.Now())
				}
				return nil
			}).Launch(t)
			harness.Eventually(t, "a master", func() bool { return r.said("elected master") })
			var older []uint64
			for code, at := range noticed.Range {
				startCode, err := strconv.ParseUint(code.(string), 10, 64)
				must(t, err)
				if older = append(older, startCode); time.Since(at.(time.Time)) < shortestLease {
					t.Errorf("the master leads while %d may hold its lease", startCode)
				}
			}
			if must(t, <-started); len(older) < 2 {
				t.Fatalf("only %v were declared dead", older)
			}
			expectKeptOut(t.Context(), t, c, r, older[0])
		})
	})
}

func expectKeptOut(ctx context.Context, t *testing.T, c cluster, files store.Store, startCode uint64) {
	if dead, err := shard.IsDead(ctx, files, startCode); !dead {
		t.Errorf("it can renew its lease: %v", err)
	}
	master := wire.NewMembershipClient(c.Conn(c.Address, ""))
	_, err := master.Poll(ctx, &wire.PollRequest{Incarnation: &wire.Incarnation{Server: "node1.invalid:7600", StartCode: startCode}})
	if !errors.Is(err, region.ErrConflict) {
		t.Errorf("its poll got %v", err)
	}
	for _, join := range []*wire.JoinRequest{{}, {Group: "counters", RowStore: true}} {
		join.Server, join.SessionTimeoutMillis, join.Previous = "older:1", 6000, startCode
		if _, err := master.Join(ctx, join); !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), "format 3") {
			t.Errorf("%v got %v", join, err)
		}
	}
}
