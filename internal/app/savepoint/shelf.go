package savepoint

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/rootmeta/rootmeta/internal/store/location"
	"github.com/rootmeta/rootmeta/region"
)

// A Shelved savepoint is one that [List] has found.
type Shelved struct {
	*Metadata
	Dir string
}

// List returns the savepoints in the folders of a directory or a prefix, oldest first. For each folder that
// cannot be told to be one, it returns why.
func List(ctx context.Context, where string) (found []Shelved, others []error, _ error) {
	where = strings.TrimSuffix(Dir(where), "/") + "/"
	if err := location.Check(where); err != nil {
		return nil, nil, err
	}
	folders, err := foldersOf(ctx, where)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range folders {
		switch s, err := Open(ctx, where+name); {
		case errors.Is(err, region.ErrInvalid):
			others = append(others, err)
		case err != nil:
			return nil, nil, err
		default:
			found = append(found, Shelved{s.Metadata, where + name})
		}
	}
	slices.SortStableFunc(found, func(a, b Shelved) int { return a.Time.Compare(b.Time) })
	return found, others, nil
}

// foldersOf leaves out links, which may lead to a savepoint that is listed already, or is kept elsewhere.
func foldersOf(ctx context.Context, where string) (folders []string, _ error) {
	if !strings.Contains(where, "://") {
		entries, err := os.ReadDir(where)
		if err != nil {
			return nil, invalid("cannot list savepoints: %s", region.Escape(err.Error()))
		}
		for _, entry := range entries {
			if entry.IsDir() {
				folders = append(folders, entry.Name())
			}
		}
		return folders, nil
	}
	files, err := location.Open(ctx, where)
	if err != nil {
		return nil, err
	}
	names, err := files.List(ctx, "")
	for _, name := range names {
		if folder, ok := strings.CutSuffix(name, "/"); ok {
			folders = append(folders, folder)
		}
	}
	return folders, err
}

// Delete removes just the files that the savepoint names. Its metadata goes first, so what is left never looks whole.
func (s Shelved) Delete(ctx context.Context) error {
	var chunks, dirs []string
	for _, t := range s.Tables {
		dirs = append(dirs, t.Dir())
		chunks = append(chunks, t.Paths(t.Regions...)...)
	}
	if strings.Contains(s.Dir, "://") {
		files, err := location.Open(ctx, s.Dir)
		if err == nil {
			err = files.Delete(ctx, metadataName)
		}
		if err != nil {
			return err
		}
		return files.Delete(ctx, chunks...)
	}
	root, err := os.OpenRoot(s.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range slices.Insert(chunks, 0, metadataName) {
		if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, dir := range dirs {
		_ = root.Remove(dir) // One that holds something else stays.
	}
	_ = os.Remove(s.Dir)
	return nil
}
