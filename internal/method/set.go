package method

import (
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
		err := region.CheckTable(h.table)
		switch {
		case err != nil:
		case h.flaw != nil:
			err = region.Errorf(region.ErrInvalid, "method %s of %s: %v", h.name, h.table, h.flaw)
		case region.IsSystem(h.table):
			err = region.Errorf(region.ErrInvalid, "%s is a system table, and cannot hold objects", h.table)
		case s.Find(h.table, h.name) != nil:
			err = region.Errorf(region.ErrInvalid, "table %s has two handlers of %s", h.table, h.name)
		case h.name != OnAlarm:
			err = region.CheckName("method", h.name)
		}
		if err != nil {
			return Set{}, err
		}
		if s.handlers[[2]string{h.table, h.name}] = &h; !slices.Contains(s.tables, h.table) {
			s.tables = append(s.tables, h.table)
		}
	}
	return s, nil
}

// Tables returns the tables that have handlers.
func (s Set) Tables() []string { return s.tables }

// Group returns the program's default group, which is named for its first table, or "" if it has none.
func (s Set) Group() string {
	if len(s.tables) == 0 {
		return ""
	}
	return strings.ReplaceAll(s.tables[0], ":", ".")
}

// Find returns a handler, or nil.
func (s Set) Find(table, name string) *Handler { return s.handlers[[2]string{table, name}] }

// Unknown returns the error for a method that a server lacks.
func (s Set) Unknown(server, table, name string) error {
	var known []string
	for _, h := range s.handlers {
		if h.table == table && h.name != OnAlarm {
			known = append(known, h.name)
		}
	}
	if slices.Sort(known); len(known) == 0 {
		known = []string{"none"}
	}
	return region.Errorf(region.ErrInvalid, "table %s has no method %s at %s, so nothing was done; it has %s", table, name, server, strings.Join(known, ", "))
}
