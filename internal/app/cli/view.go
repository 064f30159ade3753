package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

type viewRecord struct {
	View   string `json:"view"`
	Base   string `json:"base"`
	Start  string `json:"start"`
	End    string `json:"end"`
	Active bool   `json:"active"`
	Reason string `json:"reason,omitempty"`
}

func viewRecordOf(info client.TableInfo) *viewRecord {
	v := info.View
	return &viewRecord{
		View: info.Name, Base: v.Base, Start: region.FormatKey(v.Base, v.Keys.Start), End: region.FormatKey(v.Base, v.Keys.End),
		Active: v.Inactive == "", Reason: v.Inactive,
	}
}

func (v *viewRecord) state() string { return either(v.Active, "active", "inactive: "+v.Reason) }

func viewCommand(p *program) *cobra.Command {
	return parentCommand("view", "Create, drop or list names for ranges of keys", createViewCommand(p), dropViewCommand(p), listViewsCommand(p))
}

func createViewCommand(p *program) *cobra.Command {
	var bounds rangeFlags
	cmd := p.job(&cobra.Command{
		Use:     "create NAME BASE",
		Short:   "Name a range of the keys of a table, or of another view",
		Example: "  rootmeta view create europe zones --from Europe/ --to Europe0",
	}, func(ctx context.Context, admin *client.Admin, args []string) error {
		keys, err := bounds.parse(args[1])
		if err != nil {
			return err
		}
		err = admin.CreateView(ctx, args[0], args[1], keys)
		return p.out.conclude(outcome("view", args[0], true), err, "created view %s of %s", args[0], args[1])
	})
	bounds.add(cmd.Flags())
	return cmd
}

func dropViewCommand(p *program) *cobra.Command {
	return p.job(&cobra.Command{
		Use:     "drop VIEW",
		Short:   "Remove a view, and leave the rows",
		Example: "  rootmeta view drop europe",
	}, func(ctx context.Context, admin *client.Admin, args []string) error {
		err := admin.DropView(ctx, args[0])
		return p.out.conclude(outcome("view", args[0], true), err, "dropped view %s", args[0])
	})
}

func listViewsCommand(p *program) *cobra.Command {
	return p.connected(&cobra.Command{
		Use:     "list",
		Short:   "List the views, and say why any is inactive",
		Example: "  rootmeta view list",
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		p.out.table("VIEW", "BASE", "FROM", "TO", "STATE")
		return printEach(p.out, c.Admin().Tables(ctx, client.ListOptions{}), func(info client.TableInfo) {
			if info.View != nil {
				v := viewRecordOf(info)
				p.out.row(v, v.View, v.Base, orStart(v.Start), orEnd(v.End), v.state())
			}
		})
	})
}
