package savepoint

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// maxLayoutBytes bounds the boundaries of a restored table, which travel in one message.
const maxLayoutBytes = rpc.MaxMessageBytes - 1<<20

// A Choice names a table or a view of a savepoint. With As, a copy of it is made, under a new uid.
type Choice struct{ Name, As string }

// Options say what to restore. The zero value is everything, as it was.
type Options struct {
	Choices []Choice
	// Regions cuts each table's rows into that many even regions, or one for each row if they are
	// fewer. One in a group that has no rows keeps its layout.
	Regions uint64
	// Users adds the users, with their grants on what the cluster then has.
	Users bool
}

// A Plan is a restore that nothing is known to stand in the way of.
type Plan struct {
	Databases []string
	Tables    []TablePlan
	Views     []ViewPlan
	Users     []catalog.User
	// Ungranted counts, after a restore, the grants on what is not in the cluster.
	Ungranted int

	client    *client.Client
	savepoint *Savepoint
}

// A TablePlan is a table of the savepoint, and what it is to become.
type TablePlan struct {
	From      *Table
	Name, UID string
	begin     *wire.BeginRestoreRequest
}

// Regions returns how many regions the table is to have.
func (t TablePlan) Regions() uint64 { return uint64(len(t.begin.GetSplitKeys()) + 1) }

// A ViewPlan is a view of the savepoint, and what it is to become.
type ViewPlan struct {
	From, To View
	// Present says that the cluster has this very view still, so that it is left as it is.
	Present bool
}

// Prepare changes nothing. It checks the names against the savepoint and the cluster, and reads
// every chunk that is to be restored, reporting rows to progress, which may be nil.
func Prepare(ctx context.Context, c *client.Client, s *Savepoint, options Options, progress func(client.Progress)) (*Plan, error) {
	p := &Plan{client: c, savepoint: s}
	if err := p.choose(options.Choices); err != nil {
		return nil, err
	}
	if err := p.checkCluster(ctx); err != nil {
		return nil, err
	}
	if options.Users {
		if err := p.planUsers(ctx); err != nil {
			return nil, err
		}
	}
	m := p.newMeter(progress)
	for i := range p.Tables {
		if err := p.layOut(ctx, &p.Tables[i], options.Regions, m); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Plan) newMeter(progress func(client.Progress)) *meter {
	m := &meter{report: progress}
	for _, t := range p.Tables {
		m.now.Total += t.From.Size().Rows
	}
	return m
}

// An identity is the name and the uid of a table or a view.
type identity struct{ name, uid string }

func (p *Plan) choose(choices []Choice) error {
	s, databases := p.savepoint, map[string]bool{}
	tables, views := map[string]*Table{}, map[string]View{}
	var all []Choice
	for i, t := range s.Tables {
		tables[t.Name], all = &s.Tables[i], append(all, Choice{Name: t.Name})
	}
	for _, v := range s.Views {
		views[v.Name], all = v, append(all, Choice{Name: v.Name})
	}
	if len(choices) == 0 {
		choices = all
		for _, name := range s.Databases {
			databases[name] = true
		}
	}
	taken, copies := map[string]bool{}, map[string]identity{} // copies are by the uid of the original
	for _, choice := range choices {
		name := catalog.Canonical(choice.Name)
		t, v := tables[name], views[name]
		to := identity{name, v.UID}
		if t != nil {
			to.uid = t.UID
		} else if v.Name == "" {
			return region.Errorf(region.ErrNoTable, "%s has no table or view named %s; `rootmeta savepoint inspect` lists what it has",
				region.Escape(s.files.String()), region.Escape(name))
		}
		if choice.As != "" {
			copied := identity{catalog.Canonical(choice.As), catalog.NewUID(objectrow.Holds(to.uid))}
			copies[to.uid], to = copied, copied
		}
		if err := checkName(to.name); err != nil {
			return err
		}
		if taken[to.name] {
			return invalid("two of the tables to restore would be named %s", to.name)
		}
		taken[to.name], databases[catalog.Database(to.name)] = true, true
		if t != nil {
			p.Tables = append(p.Tables, TablePlan{From: t, Name: to.name, UID: to.uid})
		} else {
			p.Views = append(p.Views, ViewPlan{From: v, To: View{to.name, to.uid, v.Base, v.BaseUID, v.From, v.To}})
		}
	}
	delete(databases, catalog.DefaultDatabase)
	p.Databases = slices.Sorted(maps.Keys(databases))
	return p.bindCopies(copies)
}

// bindCopies has the copy of a view rest on the copy of its base, if one is made with it.
func (p *Plan) bindCopies(copies map[string]identity) error {
	for i := range p.Views {
		v := &p.Views[i]
		if base, copied := copies[v.From.BaseUID]; copied && v.To.UID != v.From.UID {
			v.To.Base, v.To.BaseUID = base.name, base.uid
		}
		if v.To.Name == v.To.Base {
			return invalid("view %s would be its own base: that is a cycle", catalog.Qualified(v.To.Name))
		}
	}
	return nil
}

// checkCluster refuses a name or a uid that is in use. The master checks again, under its locks.
func (p *Plan) checkCluster(ctx context.Context) error {
	uids, names := map[string]string{}, map[string]string{} // by name, and by uid
	for info, err := range p.client.Admin().Tables(ctx, client.ListOptions{}) {
		if err != nil {
			return err
		}
		uids[info.Name], names[info.UID] = info.UID, info.Name
	}
	free := func(what string, from, to identity) error {
		if uid, found := uids[to.name]; found {
			return region.Errorf(region.ErrExists, "%s already exists with uid %s, and is never overwritten; the savepoint's %s has uid %s: drop the one, or restore the other with --table %s=NEW",
				to.name, uid, what, from.uid, from.name)
		}
		if name, found := names[to.uid]; found {
			return region.Errorf(region.ErrExists, "cannot restore %s: %s has its uid %s; restore a copy with --table %[1]s=NEW", to.name, name, to.uid)
		}
		return nil
	}
	for _, t := range p.Tables {
		if err := free("table", identity{t.From.Name, t.From.UID}, identity{t.Name, t.UID}); err != nil {
			return err
		}
	}
	for i, v := range p.Views {
		if uids[v.To.Name] == v.To.UID {
			p.Views[i].Present = true
		} else if err := free("view", identity{v.From.Name, v.From.UID}, identity{v.To.Name, v.To.UID}); err != nil {
			return err
		}
	}
	return nil
}

// layOut reads a table's chunks, and settles its boundaries.
func (p *Plan) layOut(ctx context.Context, t *TablePlan, regions uint64, m *meter) error {
	from, total := t.From, t.From.Size().Rows
	t.begin = &wire.BeginRestoreRequest{
		Table: t.Name, Uid: t.UID, Group: from.Group, Epoch: p.savepoint.Epoch,
		DataVersion: from.DataVersion, MigratedAt: from.MigratedAt.UnixMilli(), MigratedHash: from.MigratedHash,
	}
	add := func(start string, filled bool) {
		if start != "" {
			t.begin.SplitKeys = append(t.begin.SplitKeys, []byte(start))
		}
		if filled {
			t.begin.Filled = append(t.begin.Filled, uint32(len(t.begin.SplitKeys)))
		}
	}
	if regions == 0 || from.Group != "" && total == 0 {
		for _, r := range from.Regions {
			if add(string(r.Start), len(r.Chunks) > 0); r.Automatic && r.Start != "" {
				t.begin.Automatic = append(t.begin.Automatic, uint32(len(t.begin.SplitKeys)-1))
			}
		}
	} else {
		add("", total > 0)
	}
	regions = min(regions, total)
	rank, last := uint64(0), ""
	err := p.savepoint.Scan(ctx, from, region.Range{}, func(rows []*wire.Row) error {
		for _, row := range rows {
			key := from.key(row) // An object's rows have the same, and stay together.
			if next := t.Regions(); next < regions && rank >= next*total/regions && key != last {
				add(key, true)
			}
			rank, last = rank+1, key
		}
		m.add(len(rows))
		return nil
	})
	if err == nil && proto.Size(t.begin) > maxLayoutBytes {
		return invalid("the boundaries of %s are over the limit of %d bytes; restore it with fewer --regions", t.Name, maxLayoutBytes)
	}
	return err
}
