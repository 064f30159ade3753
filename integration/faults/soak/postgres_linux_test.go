package soak

import (
	"context"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"net"
	"testing"
	"testing/fstest"

	"github.com/jackc/pgx/v5"

	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/integration/harness/relay"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/location"
)

// A database is a primary and its synchronous standby, behind one address that follows the primary.
type database struct {
	t                *testing.T
	primary, standby *fixture.PostgresServer
	front            net.Listener
}

func startDatabase(t *testing.T) *database {
	d := &database{t: t, primary: fixture.Postgres(t)}
	d.primary.SQL("ALTER SYSTEM SET max_connections = 300") // Those of a member that was cut off linger.
	d.primary.Restart()
	d.serveAt("127.0.0.1:0")
	return d
}

// serveAt gives the primary a standby, and only then its clients.
func (d *database) serveAt(address string) {
	d.standby = d.primary.Standby(true)
	var err error
	d.front, err = new(net.ListenConfig).Listen(d.t.Context(), "tcp", address)
	must(d.t, err)
	relay.Start(d.t, d.front, d.primary.Address(), relay.AlwaysOpen)
}

func (d *database) address() string { return d.front.Addr().String() }

func databaseURL(address string) string { return fixture.PostgresURL(address, "rootmeta") }

func (d *database) open() store.Store {
	files, err := location.OpenDatabase(d.t.Context(), databaseURL(d.address()), "", slog.New(slog.DiscardHandler))
	must(d.t, err)
	d.t.Cleanup(func() { _ = files.Close() })
	return files
}

// files returns all that the store holds at one instant.
func (d *database) files() fs.FS {
	ctx, conn := context.Background(), d.primary.Connect()
	defer func() { _ = conn.Close(ctx) }()
	found, err := conn.Query(ctx, "SELECT dir || base, coalesce(f.data, b.data) FROM rootmeta_files f LEFT JOIN rootmeta_blobs b USING (nonce)")
	must(d.t, err)
	var name string
	var data []byte
	files := fstest.MapFS{}
	_, err = pgx.ForEachRow(found, []any{&name, &data}, func() error {
		files[name] = &fstest.MapFile{Data: data}
		return nil
	})
	must(d.t, err)
	return files
}

func crashDatabase(c *cluster, _ *member, _ *rand.Rand) fault {
	waiting := logs(c.t, "waiting for the database", c.members()...)
	c.database.primary.Crash()
	return fault{sure: true, bit: waiting, heal: c.database.primary.Restart}
}

// promoteStandby never starts the old primary again.
func promoteStandby(c *cluster, m *member, random *rand.Rand) fault {
	d, f := c.database, crashDatabase(c, m, random)
	d.standby.Promote()
	d.primary, f.heal = d.standby, func() {
		must(c.t, d.front.Close())
		d.serveAt(d.address())
	}
	return f
}
