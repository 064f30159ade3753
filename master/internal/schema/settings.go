package schema

import (
	"context"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/systable"
)

const reasonSet = "set"

// Set changes those of a table's settings that are present.
func (c *Catalog) Set(ctx context.Context, name string, change *wire.TableSettings) error {
	return c.edit(ctx, name, reasonSet, func() (*wire.Mutation, error) {
		table, err := c.system.Table(ctx, name)
		if err != nil {
			return nil, err
		}
		old, err := c.settings.Read(ctx, table.UID)
		if err != nil {
			return nil, err
		}
		settings := proto.CloneOf(old)
		proto.Merge(settings, change)
		fields := settings.ProtoReflect()
		fields.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
			if value.Equal(field.Default()) {
				fields.Clear(field)
			}
			return true
		})
		switch {
		case proto.Equal(settings, old):
			return nil, nil
		case proto.Size(settings) == 0:
			return systable.DeleteRow(catalog.SettingsKey(table.UID)), nil
		}
		return systable.ReplaceRow(catalog.SettingsKey(table.UID), catalog.SettingsColumns(settings)), nil
	})
}
