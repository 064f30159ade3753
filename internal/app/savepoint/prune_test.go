package savepoint

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/wire"
)

func TestOnlyAsGoodASavepointSupersedesAnother(t *testing.T) {
	data, err := proto.Marshal(&wire.RowBatch{Rows: []*wire.Row{{Key: []byte("k"), Version: 1}}})
	must(t, err)
	chunk := Chunk{Name: "c", Rows: 1, Bytes: uint32(len(data)), SHA256: hashOf(data)}
	uids := []string{catalog.NewUID(false), catalog.NewUID(false)}
	write := func(dir string, age time.Duration, change func(*Metadata)) {
		regions := func() []Region { return []Region{{Chunks: []Chunk{chunk}}} }
		m := &Metadata{
			ID: "id", Time: time.Now().Add(-age), Cluster: "ours", EveryTable: true, Consistent: true, WithUsers: true,
			Tables: []Table{{Name: "a", UID: uids[0], Regions: regions()}, {Name: "b", UID: uids[1], Regions: regions()}},
			Users:  []User{{"app", catalog.User{}.Columns()}},
		}
		for _, table := range m.Tables {
			must(t, os.MkdirAll(filepath.Join(dir, table.Dir()), 0o700))
			must(t, os.WriteFile(filepath.Join(dir, table.Path(chunk)), data, 0o600))
		}
		change(m)
		encoded, err := m.encode()
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, metadataName), encoded, 0o600))
	}
	for name, newer := range map[string]struct {
		change     func(*Metadata)
		supersedes bool
	}{
		"the same":             {func(*Metadata) {}, true},
		"after drops":          {func(m *Metadata) { m.Tables, m.Users = m.Tables[:1], nil }, true},
		"of each table, named": {func(m *Metadata) { m.EveryTable = false }, true},
		"of one table":         {func(m *Metadata) { m.Tables, m.EveryTable = m.Tables[:1], false }, false},
		"without users":        {func(m *Metadata) { m.Users, m.WithUsers = nil, false }, false},
		"inconsistent":         {func(m *Metadata) { m.Consistent = false }, false},
		"of a clone":           {func(m *Metadata) { m.Cluster = "theirs" }, false},
		"of no known cluster":  {func(m *Metadata) { m.Cluster = "" }, false},
		"from the future":      {func(m *Metadata) { m.Time = time.Now().Add(time.Hour) }, false},
		"with a lost chunk":    {func(m *Metadata) { m.Tables[1].Regions[0].Chunks[0].Name = "lost" }, false},
		"with a rotten chunk":  {func(m *Metadata) { m.Tables[1].Regions[0].Chunks[0].SHA256 = hashOf(nil) }, false},
	} {
		shelf := t.TempDir()
		write(filepath.Join(shelf, "old"), time.Hour, func(*Metadata) {})
		write(filepath.Join(shelf, "new"), 0, newer.change)
		found, _, err := List(t.Context(), shelf)
		must(t, err)
		old, _, err := Superseded(t.Context(), found, 1)
		if len(found) != 2 || err != nil || (len(old) == 1) != newer.supersedes {
			t.Errorf("with a newer one %s, %d of %d would go: %v", name, len(old), len(found), err)
		}
	}
}
