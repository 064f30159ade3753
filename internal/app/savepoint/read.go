package savepoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/store/location"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// Files is what a savepoint is read from. A [store.Store] is one.
type Files interface {
	Get(ctx context.Context, name string) ([]byte, error)
	String() string
}

// A Savepoint is one that has been opened for reading. Damage to it is [region.ErrInvalid].
type Savepoint struct {
	*Metadata
	files Files
}

// Dir returns the directory or the prefix that a user means by one, by its _metadata, or by a file:// URL.
func Dir(where string) string {
	if u, err := url.Parse(where); err == nil && u.Scheme == "file" && u.Path != "" && (u.Host == "" || u.Host == "localhost") {
		where = u.Path
	}
	if where == metadataName {
		return "."
	}
	return strings.TrimSuffix(where, "/"+metadataName)
}

// Open reads the metadata of the savepoint in a directory, or at s3://BUCKET/PREFIX.
func Open(ctx context.Context, where string) (*Savepoint, error) {
	where = Dir(where)
	if err := location.Check(where); err != nil {
		return nil, err
	}
	if !strings.Contains(where, "://") {
		return Read(ctx, directory(where))
	}
	files, err := location.Open(ctx, where)
	if err != nil {
		return nil, err
	}
	return Read(ctx, files)
}

// Read is [Open] for files that are at hand.
func Read(ctx context.Context, files Files) (*Savepoint, error) {
	s := &Savepoint{files: files}
	data, err := files.Get(ctx, metadataName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, invalid("%s is not a savepoint, or is one that was never finished: it has no %s", region.Escape(files.String()), metadataName)
	} else if err != nil {
		return nil, err
	}
	if s.Metadata, err = decode(data); err != nil {
		return nil, s.refuse(metadataName, "%v", err)
	}
	return s, nil
}

func (s *Savepoint) refuse(name, format string, args ...any) error {
	return invalid("%s/%s %s", region.Escape(strings.TrimSuffix(s.files.String(), "/")), name, fmt.Sprintf(format, args...))
}

// A directory, unlike a store's, is never created or tidied, and no link leads out of it.
type directory string

func (d directory) String() string { return string(d) }

func (d directory) Get(ctx context.Context, name string) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	data, err := d.read(name)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	if wrapped, ok := errors.AsType[*fs.PathError](err); ok {
		err = wrapped.Err
	}
	return nil, invalid("cannot read %s/%s: %v", region.Escape(string(d)), name, err)
}

func (d directory) read(name string) ([]byte, error) {
	root, err := os.OpenRoot(string(d))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	info, err := root.Stat(name)
	if err != nil {
		return nil, err
	}
	maxBytes := int64(maxChunkBytes)
	if name == metadataName {
		maxBytes = maxMetadataBytes
	}
	if !info.Mode().IsRegular() || info.Size() > maxBytes {
		return nil, fmt.Errorf("it is not a file of at most %d bytes", maxBytes)
	}
	file, err := root.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, info.Size())
	_, err = io.ReadFull(file, data)
	return data, err
}

// Scan visits those of a table's rows that are in a range, in order, and at most a chunk at a time.
func (s *Savepoint) Scan(ctx context.Context, t *Table, keys region.Range, visit func([]*wire.Row) error) error {
	last := ""
	outside := func(row *wire.Row) bool { return !keys.Contains(t.key(row)) }
	for i, r := range t.Regions {
		if !t.Range(i).Overlaps(keys) {
			continue
		}
		for _, c := range r.Chunks {
			rows, err := s.readChunk(ctx, t, c)
			if err != nil {
				return err
			}
			for n, row := range rows {
				key := string(row.GetKey())
				if key <= last || !t.Range(i).Contains(t.key(row)) || !sound(row) {
					return s.refuse(t.Path(c), "is damaged: row %d cannot be a row of its region of %s", n+1, t.Name)
				}
				last = key
			}
			if err := visit(slices.DeleteFunc(rows, outside)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Savepoint) readChunk(ctx context.Context, t *Table, c Chunk) ([]*wire.Row, error) {
	var batch wire.RowBatch
	switch data, err := s.files.Get(ctx, t.Path(c)); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, s.refuse(t.Path(c), "is missing: it held rows of %s", t.Name)
	case err != nil:
		return nil, err
	case len(data) != int(c.Bytes):
		return nil, s.refuse(t.Path(c), "is damaged: it has %d bytes, not %d; it held rows of %s", len(data), c.Bytes, t.Name)
	case hashOf(data) != c.SHA256:
		return nil, s.refuse(t.Path(c), "is damaged: its checksum does not match; it held rows of %s", t.Name)
	case proto.Unmarshal(data, &batch) != nil || len(batch.GetRows()) != int(c.Rows) || c.Rows == 0:
		return nil, s.refuse(t.Path(c), "is damaged: it does not hold %d rows of %s", c.Rows, t.Name)
	}
	return batch.GetRows(), nil
}

// sound reports whether a region could have had the row.
func sound(row *wire.Row) bool {
	bytes, last := len(row.GetKey()), ""
	for _, c := range row.GetColumns() {
		if c.GetName() <= last || len(c.GetName()) > region.MaxColumnNameBytes || len(row.GetColumns()) > region.MaxColumns {
			return false
		}
		bytes, last = bytes+len(c.GetName())+len(c.GetValue()), c.GetName()
	}
	return len(row.GetKey()) <= region.MaxKeyBytes && bytes <= region.MaxRowBytes && row.GetVersion() > 0 && row.GetVersion() <= maxNumber
}

// Verify reads every chunk. It reports rows to progress, which may be nil.
func (s *Savepoint) Verify(ctx context.Context, progress func(client.Progress)) error {
	m := &meter{report: progress}
	for _, t := range s.Tables {
		m.now.Total += t.Size().Rows
	}
	for _, t := range s.Tables {
		if err := s.Scan(ctx, &t, region.Range{}, func(rows []*wire.Row) error { m.add(len(rows)); return nil }); err != nil {
			return err
		}
	}
	return nil
}
