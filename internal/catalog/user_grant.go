package catalog

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// A Right is what a grant allows.
type Right int

// Each of Monitor, Read, Write and Admin includes those before it. Serve stands apart.
const (
	Serve Right = iota + 1
	Monitor
	Read
	Write
	Admin
)

var rightNames = []string{Serve: "serve", Monitor: "monitor", Read: "read", Write: "write", Admin: "admin"}

func (r Right) String() string { return rightNames[r] }

// Everything is the scope of the whole cluster.
const Everything = "*"

// DatabaseScope returns the scope of all that is in a database.
func DatabaseScope(database string) string { return database + ":*" }

// A Grant is a right on a scope: a table, a view, a [DatabaseScope] or [Everything]; or for Serve, a group.
type Grant struct {
	Right Right
	Scope string
	// Binding and Table are those of the scope's [Subject] when the grant was made. The grant
	// holds only while [Subject.Honours] it, so a name that is used again gives nothing.
	Binding, Table string
}

func (g Grant) String() string { return g.Right.String() + " " + g.Scope }

// ParseGrant checks a right and a scope as they are typed.
func ParseGrant(right, scope string) (Grant, error) {
	g := Grant{Right: Right(slices.Index(rightNames, right)), Scope: scope}
	database, isDatabase := strings.CutSuffix(scope, DatabaseScope(""))
	switch {
	case g.Right < Serve:
		return Grant{}, region.Errorf(region.ErrInvalid, `unknown right "%.48s"; give read, write, admin, monitor or serve`, region.Escape(right))
	case g.Right == Serve:
		return g, region.CheckName("group", scope)
	case scope == Everything:
		return g, nil
	case g.Right == Monitor:
		return g, region.Errorf(region.ErrInvalid, "monitor is a right on the whole cluster: grant it on '%s'", Everything)
	case isDatabase:
		return g, region.CheckName("database", database)
	case region.IsSystem(scope):
		return g, region.Errorf(region.ErrInvalid, "%s is a system table, which takes no grant of its own: grant on %s", scope, Everything)
	}
	g.Scope = Canonical(scope)
	return g, region.CheckTable(scope)
}

// A Subject is what a scope stands for at one time. The zero value is nothing.
type Subject struct {
	// Binding tells this table, view or database from any other that had or will have its name.
	Binding string
	// For a table or an active view: the table that has the rows, and the keys of it that are meant.
	Table, TableUID string
	Keys            region.Range
}

// Honours reports whether a grant was made on this subject. An inactive view leads to no rows, so
// its uid is enough: the holder may still describe it, or drop it.
func (s Subject) Honours(g Grant) bool {
	uid, _, _ := strings.Cut(g.Binding, "/")
	return g.Binding == s.Binding || s.Table == "" && uid == s.Binding
}

// viewBinding covers the rows that a view leads to, through all its bases. A uid would not do,
// since whoever restores the view, or a view beneath it, chooses both the uid and the range.
func viewBinding(uid, tableUID string, keys region.Range) string {
	return fmt.Sprintf("%s/%s/%x", uid, tableUID, sha256.Sum256(fmt.Appendf(nil, "%q%q", keys.Start, keys.End)))
}

// SubjectOf reads what a scope other than a group stands for.
func SubjectOf(scope string, get RowGetter) (Subject, error) {
	if scope == Everything || scope == DatabaseScope(DefaultDatabase) {
		return Subject{Binding: "always"}, nil
	}
	if database, ok := strings.CutSuffix(scope, DatabaseScope("")); ok {
		// A database has no uid, but its row is written once, and versions never repeat.
		_, version, err := get(DatabaseKey(database))
		if err != nil {
			return Subject{}, unless(region.ErrNoRow, err)
		}
		return Subject{Binding: strconv.FormatUint(version, 10)}, nil
	}
	info, err := Resolve(scope, get.Entry)
	if err != nil {
		return Subject{}, unless(region.ErrNoTable, err)
	}
	switch v := info.GetView(); {
	case v == nil:
		return Subject{Binding: info.GetUid(), Table: info.GetName(), TableUID: info.GetUid()}, nil
	case v.GetInactive() != "":
		return Subject{Binding: info.GetUid()}, nil
	default:
		keys := rpc.Range(v.GetTableRange())
		return Subject{Binding: viewBinding(info.GetUid(), v.GetTableUid(), keys), Table: v.GetTable(), TableUID: v.GetTableUid(), Keys: keys}, nil
	}
}
