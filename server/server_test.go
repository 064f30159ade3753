package server_test

import (
	"context"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/server"
)

func TestALaterReleaseMayListItsTablesInAnyOrder(t *testing.T) {
	data := t.TempDir()
	start := func(group string, tables ...string) (*server.Node, error) {
		config := server.Config{Data: data, Listen: "127.0.0.1:0", Servers: 1, Group: group}
		for _, table := range tables {
			config.Handlers = append(config.Handlers, object.OnAlarm(table, func(context.Context, *object.Object) error { return nil }))
		}
		return server.StartStandalone(t.Context(), config)
	}
	first, err := start("", "account")
	storetest.Must(t, err)
	storetest.Must(t, first.Shutdown(t.Context()))
	_, err = start("elsewhere", "refused", "account")
	storetest.Is(t, err, region.ErrExists, "give --group account")

	later, err := start("", "coupon", "account")
	storetest.Must(t, err)
	defer func() { storetest.Must(t, later.Shutdown(t.Context())) }()
	if info, err := later.Client().Admin().Describe(t.Context(), "coupon"); err != nil || info.Group != "account" {
		t.Errorf("the new table is %+v: %v", info, err)
	}
	_, err = later.Client().Admin().Describe(t.Context(), "refused")
	storetest.Is(t, err, region.ErrNoTable)
}

func startWithTable(t *testing.T) *client.Table {
	n, err := server.StartStandalone(t.Context(), server.Config{Data: t.TempDir(), Listen: "127.0.0.1:0", Servers: 1})
	storetest.Must(t, err)
	t.Cleanup(func() { storetest.Must(t, n.Shutdown(context.Background())) })
	storetest.Must(t, n.Client().Admin().CreateTable(t.Context(), "t", client.TableSpec{}))
	c, err := client.Dial(t.Context(), n.Address()) // The node's own client is let in when others are refused.
	storetest.Must(t, err)
	t.Cleanup(func() { storetest.Must(t, c.Close()) })
	return c.Table("t")
}
