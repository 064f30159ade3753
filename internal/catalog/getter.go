package catalog

import (
	"errors"

	"github.com/rootmeta/rootmeta/region"
)

// A RowGetter reads one row of the catalog. It fails with [region.ErrNoRow] if there is none.
type RowGetter func(key string) (columns map[string]string, version uint64, err error)

// Entry is a [Getter].
func (get RowGetter) Entry(name string) (e Entry, found bool, err error) {
	columns, _, err := get(Key(name))
	if err != nil {
		return Entry{}, false, unless(region.ErrNoRow, err)
	}
	e, err = Decode(Key(name), columns)
	return e, err == nil, err
}

// unless returns err, unless it is of that kind.
func unless(kind, err error) error {
	if errors.Is(err, kind) {
		return nil
	}
	return err
}
