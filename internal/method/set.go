package method

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rootmeta/rootmeta/region"
)

// A Set is the handlers of one program. The zero value has none.
type Set struct {
	tables   []string // in the order given
	handlers map[[2]string]*Handler
}

// NewSet refuses a bad name, and one that is given twice.
func NewSet[H ~handler](handlers []H) (Set, error) {
	s := Set{handlers: map[[2]string]*Handler{}}
	for _, given := range handlers {
		h := Handler(given)
		for _, name := range h.names() {
			if err := s.check(&h, name); err != nil {
				return Set{}, err
			}
			s.handlers[[2]string{h.table, name}] = &h
		}
		if !slices.Contains(s.tables, h.table) {
			s.tables = append(s.tables, h.table)
		}
	}
	return s, nil
}

func (s Set) check(h *Handler, name string) error {
	err := region.CheckTable(h.table)
	switch {
	case err != nil:
	case h.flaw != nil:
		err = region.Errorf(region.ErrInvalid, "method %s of %s: %v", h.name, h.table, h.flaw)
	case region.IsSystem(h.table):
		err = region.Errorf(region.ErrInvalid, "%s is a system table, and cannot hold objects", h.table)
	case s.Find(h.table, name) != nil:
		err = region.Errorf(region.ErrInvalid, "table %s has two handlers of %s", h.table, name)
	case h.atOnce > 0:
		err = region.CheckName("task", strings.TrimPrefix(name, taskPrefix))
	case h.name != OnAlarm:
		err = region.CheckName("method", name)
	case name != OnAlarm:
		err = region.Errorf(region.ErrInvalid, "the alarm of table %s cannot have the name %q", h.table, name)
	}
	return err
}

// Tables returns the tables that have handlers.
func (s Set) Tables() []string { return s.tables }

// Groups returns a name for the program's group after each of its tables.
func (s Set) Groups() (names []string) {
	for _, table := range s.tables {
		names = append(names, strings.ReplaceAll(table, ":", "."))
	}
	return names
}

// Group returns the group of a program that is new, which is named for its first table, or "" if it has none.
func (s Set) Group() string { return cmp.Or(s.Groups()...) }

// Find returns a handler, or nil.
func (s Set) Find(table, name string) *Handler { return s.handlers[[2]string{table, name}] }

// Names returns the present names of a table's handlers, in order.
func (s Set) Names(table string) (names []string) {
	for id, h := range s.handlers {
		if id == [2]string{table, h.name} {
			names = append(names, h.name)
		}
	}
	slices.Sort(names)
	return names
}

// Unknown returns the error for a method that a server lacks.
func (s Set) Unknown(server, table, name string) error {
	known := slices.DeleteFunc(s.Names(table), func(name string) bool { return name == OnAlarm || strings.HasPrefix(name, taskPrefix) })
	if len(known) == 0 {
		known = []string{"none"}
	}
	return region.Errorf(region.ErrInvalid, "table %s has no method %s at %s, so nothing was done; it has %s", table, name, server, strings.Join(known, ", "))
}
