package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// CreateTables makes the tables of a program's handlers, and their databases, unless they are there.
// A server of its group must have joined.
func CreateTables(ctx context.Context, c *client.Client, config Config) error {
	group := cmp.Or(config.Group, config.Handlers.Group())
	for _, table := range config.Handlers.Tables() {
		info, err := c.Admin().Describe(ctx, table)
		if errors.Is(err, region.ErrNoTable) {
			if err = createTable(ctx, c, table, group); !errors.Is(err, region.ErrExists) {
				if err != nil {
					return err
				}
				continue
			}
			// Another copy of the program was quicker, or the table is hidden while it is restored.
			if info, err = c.Admin().Describe(ctx, table); errors.Is(err, region.ErrNoTable) {
				continue
			}
		}
		switch {
		case err != nil:
			return err
		case info.Kind != "objects" || info.View != nil:
			return region.Errorf(region.ErrExists, "%s already exists, and is not a table of objects: drop it, or name another", table)
		case info.Group != group:
			return region.Errorf(region.ErrExists, "table %s is in group %s, and this server in %s: give --group %[2]s", table, info.Group, group)
		}
	}
	return nil
}

func createTable(ctx context.Context, c *client.Client, table, group string) error {
	if database := catalog.Database(table); database != catalog.DefaultDatabase {
		if err := c.Admin().CreateDatabase(ctx, database); err != nil && !errors.Is(err, region.ErrExists) {
			return err
		}
	}
	request := &wire.CreateTableRequest{RequestId: rand.Text(), Table: table, Group: group, Objects: true}
	_, err := c.Session().RunJob(ctx, "create "+table, session.Bind(wire.NewAdminClient, wire.AdminClient.CreateTable, request), nil)
	return err
}
