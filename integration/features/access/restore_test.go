package access

import (
	"crypto/rand"
	"errors"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/savepoint"
	"github.com/rootmeta/rootmeta/internal/catalog/audit"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func (c *secured) uid(name string) string {
	c.t.Helper()
	info, err := c.operator.Admin().Describe(c.ctx, name)
	must(c.t, err)
	return info.UID
}

// finish repeats a call until its job has ended.
func finish(call func() (*wire.Job, error)) error {
	for {
		if job, err := call(); err != nil || job.GetDone() {
			return err
		}
	}
}

func TestARestoredViewKeepsItsGrantsOnlyOverTheSameRows(t *testing.T) {
	c := start(t)
	ctx, admin := c.ctx, c.operator.Admin()
	narrow := region.Range{Start: "i", End: "p"}
	c.table("t")
	must(t, errors.Join(admin.CreateDatabase(ctx, "shop"), admin.CreateView(ctx, "shop:wide", "t", all),
		admin.CreateView(ctx, "shop:narrow", "t", narrow), admin.CreateView(ctx, "shop:top", "shop:narrow", all)))
	u, token := c.user("billing", "admin shop:*", "write shop:narrow", "write shop:top")
	bulk, uid, wide := wire.NewBulkClient(c.conn(c.Address(), token)), c.uid("shop:narrow"), c.uid("shop:wide")
	replace := func(keys region.Range) {
		must(t, u.Admin().DropView(ctx, "shop:narrow"))
		request := &wire.RestoreViewRequest{RequestId: rand.Text(), Table: "shop:narrow", Uid: uid, Base: "shop:wide", BaseUid: wide, Range: rpc.WireRange(keys)}
		must(t, finish(func() (*wire.Job, error) { return bulk.RestoreView(ctx, request) }))
	}

	replace(all)
	wantKind(t, "a put outside the range that was granted", errOf(u.Table("t").Put(ctx, "x", row)), region.ErrDenied)
	replace(narrow)
	harness.Eventually(t, "the grant held again", func() bool { return errOf(u.Table("t").Put(ctx, "j", row)) == nil })
}

func TestADatabasesAdminRestoresIntoItAndNowhereElse(t *testing.T) {
	c := start(t)
	ctx := c.ctx
	must(t, c.operator.Admin().CreateDatabase(ctx, "shop"))
	c.table("shop:orders")
	c.table("payroll")
	u, token := c.user("billing", "admin shop:*")
	writer, _ := c.user("checkout", "write shop:*")

	files := store.NewMemory()
	contents, err := savepoint.Select(ctx, u, []string{"shop:orders"})
	must(t, err)
	must(t, errOf(savepoint.Create(ctx, u, contents, files, nil)))
	saved, err := savepoint.Read(ctx, files)
	must(t, err)
	restore := func(as *client.Client, choices ...savepoint.Choice) error {
		plan, err := savepoint.Prepare(ctx, as, saved, savepoint.Options{Choices: choices}, nil)
		if err != nil {
			return err
		}
		return plan.Restore(ctx, nil)
	}
	must(t, u.Admin().DropTable(ctx, "shop:orders"))
	wantKind(t, "a writer's restore", restore(writer), region.ErrDenied)
	wantKind(t, "a restore into another database", restore(u, savepoint.Choice{Name: "shop:orders", As: "orders"}), region.ErrDenied)
	must(t, restore(u))
	if rows, err := collect(u.Table("shop:orders").Scan(ctx, all)); err != nil || len(rows) != len(splits)+1 {
		t.Errorf("the restored table has %v, %v", rows, err)
	}

	bulk := wire.NewBulkClient(c.conn(c.Address(), token))
	begin := func(uid string, epoch uint64) error {
		request := &wire.BeginRestoreRequest{RequestId: rand.Text(), Restore: rand.Text(), Table: "shop:copy", Uid: uid, Epoch: epoch}
		return finish(func() (*wire.Job, error) { return bulk.BeginRestore(ctx, request) })
	}
	if err := begin(c.uid("payroll"), 1); !errors.Is(err, region.ErrExists) || strings.Contains(err.Error(), "payroll") {
		t.Errorf("a restore with the uid of a hidden table: %v", err)
	}
	wantKind(t, "a restore that would use up the epochs", begin(strings.Repeat("a", 24), 1<<52), region.ErrInvalid)
}

func TestAReaderTakesACutOfItsOwnTablesOnly(t *testing.T) {
	c := start(t)
	c.table("orders")
	c.table("payroll")
	u, token := c.user("reporter", "read orders")
	contents, err := savepoint.Select(c.ctx, u, nil)
	must(t, err)
	contents.Consistent, contents.Users = true, savepoint.IfFitting
	m, err := savepoint.Create(c.ctx, u, contents, store.NewMemory(), nil)
	if must(t, err); len(m.Tables) != 1 || m.Tables[0].Size().Rows == 0 || m.EveryTable || m.WithUsers {
		t.Errorf("saved %+v", m)
	}

	must(t, c.operator.Admin().CreateView(c.ctx, "part", "payroll", region.Range{Start: "i"}))
	tenant, _ := c.user("tenant", "read part")
	contents, err = savepoint.Select(c.ctx, tenant, nil)
	must(t, err)
	m, err = savepoint.Create(c.ctx, tenant, contents, store.NewMemory(), nil)
	if must(t, err); len(m.Omitted) != 1 || m.Omitted[0].Table != "part" {
		t.Errorf("a savepoint of a view alone does not say that it has no rows: %+v", m)
	}

	rows, master := wire.NewRowsClient(c.conn(c.regionServer(), token)), c.conn(c.Address(), token)
	for _, table := range []string{"payroll", region.RootTable} {
		tables := []string{"orders", table}
		wantKind(t, "a cut of "+table, errOf(rows.Cut(c.ctx, &wire.CutRequest{Id: 1, Tables: tables})), region.ErrDenied)
		hold := &wire.HoldLayoutRequest{RequestId: rand.Text(), Tables: tables}
		wantKind(t, "a hold of "+table, errOf(wire.NewBulkClient(master).HoldLayout(c.ctx, hold)), region.ErrDenied)
	}
	claim := &wire.AuditEvent{Action: audit.Savepoint, Outcome: audit.Outcome(nil), Detail: audit.EveryTable}
	wantKind(t, "a claim to have saved every table", errOf(wire.NewAdminClient(master).Note(c.ctx, claim)), region.ErrDenied)
}
