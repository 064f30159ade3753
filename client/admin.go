package client

import (
	"context"
	"strings"
	"unicode/utf8"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// An Admin changes and examines a cluster. Its methods are safe to call side by side.
//
// A method that changes something returns when the work is done, and the work happens once even if
// the master changes meanwhile. The client's timeout bounds only a wait in which nothing moves. If
// the caller stops waiting, the master still carries on with what it has begun.
//
// The keys of -ROOT- and .META. are those of package meta, such as a meta.Boundary.
type Admin struct {
	c        *Client
	session  *session.Session
	progress func(Progress)
}

// Admin returns the client's administrative calls.
func (c *Client) Admin() *Admin { return &Admin{c: c, session: c.session} }

// WithProgress returns an Admin whose long jobs call report about once a second.
func (a *Admin) WithProgress(report func(Progress)) *Admin { return &Admin{a.c, a.session, report} }

// A TableSpec says how to create a table. The zero value is one region of the built-in row store.
type TableSpec struct {
	// Group is the group of servers to place the table on.
	Group string
	// SplitKeys are the boundaries between regions, in any order.
	SplitKeys []string
	// Regions, in place of SplitKeys, cuts the keys into this many even parts.
	Regions uint64
	// Algorithm says what keys Regions expects: "hex", the default, "decimal" or "uniform".
	Algorithm string
}

// CreateTable creates a table, with its regions spread evenly.
func (a *Admin) CreateTable(ctx context.Context, table string, spec TableSpec) error {
	if err := region.CheckTable(table); err != nil {
		return err
	}
	if spec.Group != "" {
		if err := region.CheckName("group", spec.Group); err != nil {
			return err
		}
	}
	request := &wire.CreateTableRequest{RequestId: newJobID(), Table: table, Group: spec.Group, Regions: spec.Regions, Algorithm: strings.ToValidUTF8(spec.Algorithm, "?")}
	if spec.Regions > 0 && spec.Algorithm == "" {
		request.Algorithm = "hex"
	}
	for _, key := range spec.SplitKeys {
		if err := region.CheckKey(table, key); err != nil {
			return err
		}
		request.SplitKeys = append(request.SplitKeys, []byte(key))
	}
	_, err := runJob(ctx, a, "create "+table, wire.AdminClient.CreateTable, request)
	return err
}

// DropTable removes a table and its rows.
func (a *Admin) DropTable(ctx context.Context, table string) error {
	_, err := a.runNamed(ctx, "drop", table, region.CheckTable(table), wire.AdminClient.DropTable)
	// A write by an old route is refused. But if the refusal is slow and the name is another table's by then, its outcome is unknown.
	a.session.Table(table).Routes.Forget()
	return err
}

// A Change is the result of a split, a merge or a move.
type Change struct {
	// Changed is false if the layout was already as asked.
	Changed bool
	// Routes are the routes that resulted.
	Routes []region.Route
}

// Split adds a boundary at key. The master never merges it away by itself.
func (a *Admin) Split(ctx context.Context, table, key string) (Change, error) {
	return a.reshape(ctx, "split", table, key, wire.AdminClient.Split)
}

// Merge removes the boundary at key.
func (a *Admin) Merge(ctx context.Context, table, key string) (Change, error) {
	return a.reshape(ctx, "merge", table, key, wire.AdminClient.Merge)
}

func (a *Admin) reshape(ctx context.Context, verb, table, key string, method jobMethod[wire.KeyRequest]) (Change, error) {
	if err := checkTableAndKey(table, key); err != nil {
		return Change{}, err
	}
	job, err := runJob(ctx, a, verb+" "+table, method, &wire.KeyRequest{RequestId: newJobID(), Table: table, Key: []byte(key)})
	return a.change(job, key), err
}

// Move gives the region that holds key to server.
func (a *Admin) Move(ctx context.Context, table, key, server string) (Change, error) {
	if err := checkTableAndKey(table, key); err != nil {
		return Change{}, err
	}
	if err := checkServerName(server); err != nil {
		return Change{}, err
	}
	job, err := runJob(ctx, a, "move a region of "+table, wire.AdminClient.Move, &wire.MoveRequest{RequestId: newJobID(), Table: table, Key: []byte(key), Server: server})
	return a.change(job, key), err
}

// change also evicts what the job has replaced, so that this client's next lookup shows its work.
func (a *Admin) change(job *wire.Job, key string) Change {
	change := Change{Changed: job.GetChanged()}
	for _, m := range job.GetRoutes() {
		r := rpc.Route(m)
		change.Routes = append(change.Routes, r)
		cache := a.session.Locator().Table(r.Table)
		for _, key := range []string{r.Start, key} {
			if old, hit := cache.Cached(key); hit && old.Epoch < r.Epoch && old.Overlaps(r.Range) {
				cache.Invalidate(old)
			}
		}
	}
	return change
}

// Drain moves every region off a server, and gives it no more until it restarts or is undrained.
func (a *Admin) Drain(ctx context.Context, server string) (changed bool, err error) {
	return a.runNamed(ctx, "drain", server, checkServerName(server), wire.AdminClient.Drain)
}

// Undrain lets a drained server take regions again.
func (a *Admin) Undrain(ctx context.Context, server string) (changed bool, err error) {
	return a.runNamed(ctx, "undrain", server, checkServerName(server), wire.AdminClient.Undrain)
}

// Balance evens out regions and load now.
func (a *Admin) Balance(ctx context.Context) (changed bool, err error) {
	return a.balance(ctx, "balance", wire.BalanceRequest_MODE_NOW)
}

// PauseBalancer waits for running moves, and then stops automatic moves, splits and merges, also
// across restarts. Failover goes on.
func (a *Admin) PauseBalancer(ctx context.Context) (changed bool, err error) {
	return a.balance(ctx, "pause the balancer", wire.BalanceRequest_MODE_PAUSE)
}

// ResumeBalancer undoes [Admin.PauseBalancer].
func (a *Admin) ResumeBalancer(ctx context.Context) (changed bool, err error) {
	return a.balance(ctx, "resume the balancer", wire.BalanceRequest_MODE_RESUME)
}

func (a *Admin) balance(ctx context.Context, what string, mode wire.BalanceRequest_Mode) (bool, error) {
	job, err := runJob(ctx, a, what, wire.AdminClient.Balance, &wire.BalanceRequest{RequestId: newJobID(), Mode: mode})
	return job.GetChanged(), err
}

// Checkpoint writes an image of each region of table that has been written since its last.
func (a *Admin) Checkpoint(ctx context.Context, table string) (changed bool, err error) {
	return a.runNamed(ctx, "checkpoint", table, region.CheckTable(table), wire.AdminClient.Checkpoint)
}

// CreateDatabase creates a database, whose tables are named "database:name".
func (a *Admin) CreateDatabase(ctx context.Context, database string) error {
	_, err := a.runNamed(ctx, "create database", database, region.CheckName("database", database), wire.AdminClient.CreateDatabase)
	return err
}

// DropDatabase removes a database that is empty.
func (a *Admin) DropDatabase(ctx context.Context, database string) error {
	_, err := a.runNamed(ctx, "drop database", database, region.CheckName("database", database), wire.AdminClient.DropDatabase)
	return err
}

// CreateView names some keys of base, which is a table or another view.
func (a *Admin) CreateView(ctx context.Context, view, base string, keys region.Range) error {
	for _, err := range []error{region.CheckTable(view), checkTableAndKey(base, keys.Start), region.CheckKey(base, keys.End)} {
		if err != nil {
			return err
		}
	}
	_, err := runJob(ctx, a, "create view "+view, wire.AdminClient.CreateView, &wire.CreateViewRequest{RequestId: newJobID(), View: view, Base: base, Range: rpc.WireRange(keys)})
	return err
}

// DropView removes a view, and leaves the rows.
func (a *Admin) DropView(ctx context.Context, view string) error {
	_, err := a.runNamed(ctx, "drop view", view, region.CheckTable(view), wire.AdminClient.DropView)
	return err
}

// runNamed runs a job about one name, unless the name has a fault.
func (a *Admin) runNamed(ctx context.Context, verb, name string, fault error, method jobMethod[wire.NameRequest]) (changed bool, err error) {
	if fault != nil {
		return false, fault
	}
	job, err := runJob(ctx, a, verb+" "+name, method, &wire.NameRequest{RequestId: newJobID(), Name: name})
	return job.GetChanged(), err
}

func checkTableAndKey(table, key string) error {
	if err := region.CheckTable(table); err != nil {
		return err
	}
	return region.CheckKey(table, key)
}

func checkServerName(server string) error {
	if server == "" || !utf8.ValidString(server) {
		return region.Errorf(region.ErrInvalid, `bad server "%s": give its address as status shows it`, region.Escape(server))
	}
	return nil
}
