package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/groups"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// group returns that of a program's servers. Unless it is given, it is named for the table that came first when the program
// first ran, which a later release may list anywhere.
func (c Config) group(ctx context.Context, s store.Store) (string, error) {
	if c.Group != "" {
		return c.Group, nil
	}
	for _, name := range c.Handlers.Groups() {
		if known, err := groups.RowStore(ctx, s, name); known || err != nil {
			return name, err
		}
	}
	return c.Handlers.Group(), nil
}

// awaitFit refuses a program that does not fit the cluster's tables, before it joins. It waits for the catalog as long as ctx allows.
func awaitFit(ctx context.Context, c *client.Client, config Config) error {
	const patience = 3 * time.Second
	defer time.AfterFunc(patience, func() {
		config.Logger.Info("waiting for the catalog, which needs a master and a `rootmeta regionserver` with no --group")
	}).Stop()
	for {
		if _, err := missingTables(ctx, c, config); !errors.Is(err, region.ErrUnavailable) || wait.Sleep(ctx, session.LongestPause) != nil {
			return err
		}
	}
}

// CreateTables makes the tables of a program's handlers, and their databases, unless they are there.
// It makes none if one that is there does not fit. A server of its group must have joined.
func CreateTables(ctx context.Context, c *client.Client, config Config) error {
	config.Group = cmp.Or(config.Group, config.Handlers.Group())
	missing, err := missingTables(ctx, c, config)
	if err != nil {
		return err
	}
	taken := false
	for _, table := range missing {
		err := createTable(ctx, c, table, config.Group)
		if errors.Is(err, region.ErrExists) { // Another copy of the program was quicker, or the table is hidden while it is restored.
			taken = true
		} else if err != nil {
			return err
		}
	}
	if taken {
		_, err = missingTables(ctx, c, config)
	}
	return err
}

func missingTables(ctx context.Context, c *client.Client, config Config) (missing []string, err error) {
	for _, table := range config.Handlers.Tables() {
		switch info, err := c.Admin().Describe(ctx, table); {
		case errors.Is(err, region.ErrNoTable):
			missing = append(missing, table)
		case err != nil:
			return nil, err
		case info.Kind != "objects" || info.View != nil:
			return nil, region.Errorf(region.ErrExists, "%s already exists, and is not a table of objects: drop it, or name another", table)
		case info.Group != config.Group:
			return nil, region.Errorf(region.ErrExists, "table %s is in group %s, and this server in %s: give --group %[2]s", table, info.Group, config.Group)
		}
	}
	return missing, nil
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
