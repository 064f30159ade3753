package master

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/wire"
)

// An edit gathers changes to the master's state that are to happen together.
type edit struct {
	entry wire.StateEdit
	err   error
}

func (e *edit) put(key string, m proto.Message) *edit {
	value, err := proto.Marshal(m)
	e.err = errors.Join(e.err, err)
	e.entry.Put = append(e.entry.Put, &wire.StateEdit_Pair{Key: []byte(key), Value: value})
	return e
}

func (e *edit) delete(key string) *edit {
	e.entry.Delete = append(e.entry.Delete, []byte(key))
	return e
}

func (e *edit) deletePrefix(prefix string) *edit {
	e.entry.DeletePrefix = append(e.entry.DeletePrefix, []byte(prefix))
	return e
}

// commit journals an edit, and with it every counter drawn so far. A master that cannot journal
// does not know its own state, so it resigns.
func (r *reign) commit(e *edit) error {
	e.entry.Counters = r.counters.drawn()
	data, err := proto.Marshal(&e.entry)
	if err = errors.Join(e.err, err, r.ctx.Err()); err == nil {
		_, err = r.journal.Append(r.ctx, opEdit, data)
	}
	if err != nil {
		r.resign(fmt.Errorf("journalling: %w", err))
		return r.ctx.Err()
	}
	return nil
}
