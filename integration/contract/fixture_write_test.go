package contract

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/app/ingest"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/app/savepoint"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/format"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

var write = flag.Bool("write", false, "for a release: add the fixtures of the current format; none is ever rewritten")

// Every fixture has these.
const orders, merged, inGroup, deletedKey = "shop:orders", "merged", "rooms", "order-deleted"

var objectKeys = []string{"a\x00", "z"}

func orderKey(i int) string { return fmt.Sprintf("order-%02d", i) }

// Fixtures are also made afresh and tried as the kept ones are, so that the next format can have its own.
func TestWhatTheCurrentFormatWritesOpensWhole(t *testing.T) {
	try := func(name string, produce func(*testing.T, string), check func(*testing.T, string, []string)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), name)
			if _, err := os.Stat(filepath.Join(fixtures, name+".zip")); err != nil && *write {
				path = filepath.Join(fixtures, name)
			}
			produce(t, path)
			data, recorded := unpack(t, path+".zip")
			check(t, data, recorded)
		})
	}
	stores := fmt.Sprint("store-", format.Current, "-")
	try(stores+directoryLayout, func(t *testing.T, path string) { writeStore(t, path, directoryLayout) }, checkDirectoryStore)
	try(stores+s3Layout, func(t *testing.T, path string) { writeStore(t, path, s3Layout) }, checkS3Store)
	try(fmt.Sprint("database-", format.Current), writeDatabase, checkDatabase)
	try(fmt.Sprint("savepoint-", format.Current), writeSavepoint, checkSavepoint)
}

func writeStore(t *testing.T, path, layout string) {
	dir := t.TempDir()
	disk, err := store.OpenDirectory(dir)
	must(t, err)
	files, lastWrites := store.WithoutAppend(disk), func(cluster) {}
	if layout == directoryLayout {
		var forgetful *forgetfulDisk
		files, forgetful = withLog(t, disk)
		lastWrites = func(c cluster) { forgetful.writeOnlyToLog(t, c) }
	}
	lines, last := liveTwice(t, files, lastWrites)
	shard := filepath.Join(dir, "shards", last.Route.UID, last.Route.Hash())
	if _, err := os.Stat(filepath.Join(shard, fmt.Sprint("image.", last.JournalID))); err == nil || last.JournalID <= last.ImageID {
		t.Fatal("the last writes were checkpointed, so nobody would have to replay a journal")
	}
	pack(t, path, dir, lines)
}

// liveTwice fills a store, and crashes. It returns what the store holds, and the shard that was written last.
func liveTwice(t *testing.T, files store.Store, lastWrites func(cluster)) (lines []string, last client.Inspection) {
	// So few entries give the master and the system tables images too.
	config := node.Config{CheckpointEntries: 16}
	c := startRolesOn(t, files, config)
	token := populate(t, c)
	// A second life leaves dead servers, and journals that have had two owners.
	c.Crash()
	c = startRolesOn(t, files, node.Config{})
	deleted, err := c.Table(orders).Put(t.Context(), deletedKey, map[string]string{"v": "soon gone"})
	must(t, errors.Join(err, c.Table(orders).Delete(t.Context(), deletedKey)))
	lastWrites(c)
	lines = slices.Concat(contents(t, c), history(t, c))
	last, err = c.Admin().Inspect(t.Context(), orders, deletedKey)
	must(t, err)
	c.Crash()
	return append(lines, "token "+token, fmt.Sprint("deleted ", deleted), fmt.Sprint("epoch ", last.Route.Epoch)), last
}

func writeSavepoint(t *testing.T, path string) {
	c := startRoles(t, t.TempDir(), directoryLayout, node.Config{})
	populate(t, c)
	pack(t, path, save(t, c), only(contents(t, c), append(savedKinds, "user")...))
}

// save makes a consistent savepoint. One of every table has the users too.
func save(t *testing.T, c cluster, tables ...string) (dir string) {
	dir = t.TempDir()
	to, err := store.OpenDirectory(dir)
	must(t, err)
	chosen, err := savepoint.Select(t.Context(), c.Client, tables)
	must(t, err)
	if chosen.Consistent = true; len(tables) == 0 {
		chosen.Users = savepoint.Always
	}
	must(t, second(savepoint.Create(t.Context(), c.Client, chosen, to, nil)))
	return dir
}

// pack makes an archive, which no checkout can change the line ends of or leave a file out of.
func pack(t *testing.T, path, dir string, lines []string) {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	must(t, errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close()))
	must(t, os.WriteFile(path+".txt", []byte(strings.Join(lines, "\n")+"\n"), 0o666))
	must(t, os.WriteFile(path+".zip", packed.Bytes(), 0o666))
}

// populate leaves a trace of every feature in a cluster. It returns the token of its user.
func populate(t *testing.T, c cluster) (token string) {
	ctx, admin := t.Context(), c.Admin()
	put := func(table, key string, columns map[string]string) {
		must(t, second(c.Table(table).Put(ctx, key, columns)))
	}
	must(t, errors.Join(second(admin.PauseBalancer(ctx)), admin.CreateDatabase(ctx, "shop")))
	must(t, admin.CreateTable(ctx, "unwritten", client.TableSpec{Regions: 3}))
	must(t, admin.CreateTable(ctx, inGroup, client.TableSpec{Group: "games", SplitKeys: []string{"m"}}))

	must(t, admin.CreateTable(ctx, orders, client.TableSpec{}))
	for i := range 30 {
		put(orders, orderKey(i), map[string]string{"item": fmt.Sprint("item ", i*i), "note": strings.Repeat(orderKey(i), 20*i)})
	}
	put(orders, "\x00,\\\xff", map[string]string{"bytes": "\x00\xff\n", "empty": "", "é": "ü"})
	put(orders, "large", map[string]string{"value": strings.Repeat("0123456789", 30_000)}) // PostgreSQL keeps so large a file apart.
	must(t, errors.Join(second(admin.Split(ctx, orders, orderKey(10))), second(admin.Split(ctx, orders, orderKey(20)))))
	must(t, second(admin.Split(ctx, region.MetaTable, meta.Boundary(orders, orderKey(15)))))

	must(t, admin.CreateTable(ctx, merged, client.TableSpec{SplitKeys: []string{"m", "t"}}))
	for _, key := range []string{"a", "b", "n", "z"} {
		put(merged, key, map[string]string{"v": key})
	}
	must(t, second(admin.Merge(ctx, merged, "m")))
	restore(t, c, save(t, c, merged), savepoint.Options{Choices: []savepoint.Choice{{Name: merged, As: "restored"}}})

	legacy := filepath.Join(t.TempDir(), "topics.json")
	must(t, os.WriteFile(legacy, []byte(`{"topicConfigTable": {"payments": {"perm": 6}, "refunds": {"perm": 4}}}`), 0o666))
	must(t, second(ingest.Migrate(ctx, c.Client, "topics", legacy, "", nil)))

	must(t, admin.CreateTable(ctx, "dropped", client.TableSpec{}))
	put("dropped", "gone", map[string]string{"v": "gone"})
	must(t, errors.Join(admin.CreateView(ctx, "orphan", "dropped", region.Range{}), admin.DropTable(ctx, "dropped")))
	must(t, admin.CreateView(ctx, "shop:early", orders, region.Range{Start: orderKey(0), End: orderKey(12)}))
	token, err := admin.CreateUser(ctx, "clerk")
	must(t, err)
	for _, g := range []client.Grant{{Right: "read", Scope: "shop:*"}, {Right: "write", Scope: "topics"}, {Right: "serve", Scope: "games"}} {
		must(t, second(admin.Grant(ctx, "clerk", g)))
	}

	// An object in an image and one in the journal, each with both kinds of receipt and an alarm.
	must(t, node.CreateTables(ctx, c.Client, node.Config{Handlers: counters(t)}))
	for _, key := range objectKeys {
		must(t, second(admin.Checkpoint(ctx, storm.Counters)))
		must(t, second(storm.Add.Call(ctx, c.Client, key, false, object.IdempotencyKey("once"))))
		must(t, second(storm.Arm.Call(ctx, c.Client, key, time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC))))
	}
	postMail(t, c)

	beneath := c.Session()
	set := &wire.SetRequest{RequestId: "set", Table: "unwritten",
		Settings: &wire.TableSettings{SplitBytes: new(uint64(1 << 30)), MaxRate: new(1e6), CommitIntervalMillis: new(uint32(1))}}
	must(t, second(beneath.RunJob(ctx, "set", session.Bind(wire.NewAdminClient, wire.AdminClient.Set, set), nil)))

	// Small changes over large images, and last some that only the journal has.
	for round := range 3 {
		must(t, second(admin.Checkpoint(ctx, orders)))
		for _, i := range []int{round, 10 + round, 20 + round} {
			put(orders, orderKey(i), map[string]string{"round": fmt.Sprint(round)})
			must(t, c.Table(orders).Delete(ctx, orderKey(i+6)))
		}
	}
	route, err := c.Table("topics").Locate(ctx, "")
	must(t, err)
	servers, err := admin.Servers(ctx)
	must(t, err)
	for _, s := range servers {
		if s.Role == "regionserver" && s.Group == "" && s.Server != route.Server {
			must(t, second(admin.Move(ctx, "topics", "", s.Server)))
		}
	}
	return token
}
