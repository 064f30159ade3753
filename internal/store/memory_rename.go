package store

import (
	"cmp"
	"context"
	"path"
)

// RenameUnsynced implements [Appender]. To a view it is a "create-unsynced" and then a "delete".
func (m *Memory) RenameUnsynced(ctx context.Context, name, to string) error {
	data, err := m.Get(ctx, name)
	if err = cmp.Or(err, Admit(ctx, to)); err != nil {
		return err
	}
	err = m.call("create-unsynced", to, func() error {
		if dir, base := path.Split(to); m.dirs[dir][base] != nil {
			m.remove(to)
		}
		return m.add(to, &memoryFile{seen: data})
	})
	if err != nil {
		return err
	}
	return m.Delete(ctx, name)
}
