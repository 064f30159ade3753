package savepoint

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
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
	// Users says whether to add the users, with their grants on what is restored.
	Users Inclusion
	// UsersOnly restores no table and no view, and so is for a cluster that has them already.
	UsersOnly bool
}

// A Plan is a restore that nothing is known to stand in the way of.
type Plan struct {
	Databases []string
	Tables    []TablePlan
	Views     []ViewPlan
	Users     []UserPlan
	// LeftOut names the tables, users, grants and pins that do not come back, and says why. A restore may add to it.
	LeftOut []string

	client    *client.Client
	savepoint *Savepoint
	present   map[string]bool // the names of the cluster's tables and views
	holds     bool            // Pending messages are to be restored as failed ones.
}

// A TablePlan is a table of the savepoint, and what it is to become.
type TablePlan struct {
	From      *Table
	Name, UID string
	// View is set if the table is the copy of a view, and so has only the rows that the view showed.
	View *View
	// Rows is how many it is to have.
	Rows uint64
	// Held counts its pending messages, timers and tasks that are restored as failed, since they may have taken effect.
	Held uint64

	mail     mail
	keys     region.Range
	replaces string // the uid of an empty table that has the name
	begin    *wire.BeginRestoreRequest
}

// Pins returns those that the table is to have. A copy has none, as it would take the room of its original.
func (t TablePlan) Pins() []Pin {
	if t.UID != t.From.UID {
		return nil
	}
	return t.From.Pins
}

func (p *Plan) leaveOut(format string, args ...any) {
	p.LeftOut = append(p.LeftOut, fmt.Sprintf(format, args...))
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
	p := &Plan{client: c, savepoint: s, present: map[string]bool{}}
	if options.UsersOnly {
		return p, p.planUsers(ctx, Options{Users: Always})
	}
	if err := p.choose(options.Choices); err != nil {
		return nil, err
	}
	if err := p.checkCluster(ctx); err != nil {
		return nil, err
	}
	if err := p.planUsers(ctx, options); err != nil {
		return nil, err
	}
	for i := range p.Tables {
		if err := p.count(ctx, &p.Tables[i]); err != nil {
			return nil, err
		}
	}
	m := p.newMeter(progress)
	for i := range p.Tables {
		if err := p.layOut(ctx, &p.Tables[i], options.Regions, m); err != nil {
			return nil, err
		}
	}
	p.judgeMessages(options)
	return p, nil
}

func (p *Plan) newMeter(progress func(client.Progress)) *meter {
	m := &meter{report: progress}
	for _, t := range p.Tables {
		m.now.Total += t.Rows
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
		for _, omitted := range s.Omitted {
			if tables[omitted.Table] == nil {
				p.leaveOut("%s, which was not saved: %s", omitted.Table, omitted.Reason)
			}
		}
		for _, name := range s.Databases {
			databases[name] = true
		}
	}
	taken := map[string]bool{}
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
			to = identity{catalog.Canonical(choice.As), catalog.NewUID(objectrow.Holds(to.uid))}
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
			p.nameHoles(t)
		} else {
			p.Views = append(p.Views, ViewPlan{From: v, To: View{to.name, to.uid, v.Base, v.BaseUID, v.From, v.To}})
		}
	}
	delete(databases, catalog.DefaultDatabase)
	p.Databases = slices.Sorted(maps.Keys(databases))
	return p.bindCopies()
}

func (p *Plan) nameHoles(t *Table) {
	if !t.Partial {
		return
	}
	for _, omitted := range p.savepoint.Omitted {
		if omitted.Table == t.Name {
			p.leaveOut("a part of %s, which was not saved: %s", t.Name, omitted.Reason)
		}
	}
}

// checkCluster refuses a name or a uid that is in use. The master checks again, under its locks.
func (p *Plan) checkCluster(ctx context.Context) error {
	objects := map[string]bool{}                            // by name
	uids, names := map[string]string{}, map[string]string{} // by name, and by uid
	for info, err := range p.client.Admin().Tables(ctx, client.ListOptions{}) {
		if err != nil {
			return err
		}
		uids[info.Name], names[info.UID] = info.UID, info.Name
		p.present[info.Name] = true
		objects[info.Name] = info.View == nil && objectrow.Holds(info.UID)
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
	for i, t := range p.Tables {
		// A program of objects makes its table as it starts, and that may well be before the restore.
		if objects[t.Name] && objectrow.Holds(t.UID) && uids[t.Name] != t.UID {
			if empty, err := p.holdsNothing(ctx, t.Name); err != nil {
				return err
			} else if empty {
				p.Tables[i].replaces = uids[t.Name]
				delete(uids, t.Name)
			}
		}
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

func (p *Plan) holdsNothing(ctx context.Context, table string) (bool, error) {
	for _, err := range p.client.Session().Table(table).Scan(ctx, session.Scan{Limit: 1, Show: wire.ScanRequest_SHOW_STORED}) {
		return false, err
	}
	return true, nil
}

// count finds how many rows a table is to have. For part of a saved table, that takes reading it.
func (p *Plan) count(ctx context.Context, t *TablePlan) error {
	if t.keys == (region.Range{}) {
		t.Rows = t.From.Size().Rows
		return nil
	}
	return p.savepoint.Scan(ctx, t.From, t.keys, func(rows []*wire.Row) error {
		t.Rows += uint64(len(rows))
		return nil
	})
}

// layOut reads a table's chunks, and settles its boundaries.
func (p *Plan) layOut(ctx context.Context, t *TablePlan, regions uint64, m *meter) error {
	from, total := t.From, t.Rows
	if regions == 0 && t.keys != (region.Range{}) { // The saved boundaries outside the keys would only make empty regions.
		for i := range from.Regions {
			if from.Range(i).Overlaps(t.keys) {
				regions++
			}
		}
		regions = max(regions, 1)
	}
	t.begin = &wire.BeginRestoreRequest{
		Uid: t.UID, Group: from.Group, Epoch: p.savepoint.Epoch, Replaces: t.replaces,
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
	t.mail.receivers = map[string]bool{}
	err := p.savepoint.Scan(ctx, from, t.keys, func(rows []*wire.Row) error {
		for _, row := range rows {
			key := from.key(row) // An object's rows have the same, and stay together.
			if next := t.Regions(); next < regions && rank >= next*total/regions && key != last {
				add(key, true)
			}
			rank, last = rank+1, key
		}
		m.add(len(rows))
		return t.mail.note(t, rows)
	})
	if err == nil && proto.Size(t.begin) > maxLayoutBytes {
		return invalid("the boundaries of %s are over the limit of %d bytes; restore it with fewer --regions", t.Name, maxLayoutBytes)
	}
	return err
}
