package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

const checkpointValueBytes = 512

// checkpoint counts the bytes of images that it takes to store rows that arrive in random order,
// with the splits that a table gets by default. "About level" is taken as half as much again.
func checkpoint(ctx context.Context, t *trial) error {
	rows := sized(t, 1_000_000, 5000)
	f, err := interleave(1, amplification(ctx, t, rows), amplification(ctx, t, rows/10))
	if err != nil {
		return err
	}
	t.report(row{"checkpoint bytes per byte written: " + counted(rows, "row"), digits, f[0], f[1], counted(rows/10, "row"), atMost(1.5)})
	return nil
}

func amplification(ctx context.Context, t *trial, rows int) side {
	return func() (float64, error) {
		defer t.scope()()
		s, err := t.standalone(ctx)
		if err != nil {
			return 0, err
		}
		if err := s.createPlain(ctx, "t"); err != nil {
			return 0, err
		}
		info, err := s.Admin().Describe(ctx, "t")
		if err != nil {
			return 0, err
		}
		seen := census{dir: filepath.Join(s.data, "store", "shards", info.UID), sizes: map[string]int64{}}
		return t.profiled(commas(rows), func() (float64, error) {
			if err := fill(ctx, s.Table("t"), rows, checkpointValueBytes, rowKey, seen.look); err != nil {
				return 0, err
			}
			if _, err := s.Admin().Checkpoint(ctx, "t"); err != nil {
				return 0, err
			}
			if err := seen.look(); err != nil {
				return 0, err
			}
			if seen.bytes == 0 {
				return 0, errors.New("found no chunk or image in " + seen.dir)
			}
			return float64(seen.bytes) / float64(rows*(len(rowKey(0))+len(column)+checkpointValueBytes)), nil
		})()
	}
}

// A census adds up the chunks and images that have ever been in a table's directory. Their names are
// not reused, and each outlives the next checkpoint, so a look after every batch misses none.
type census struct {
	dir   string
	sizes map[string]int64
	bytes int64
}

func (c *census) look() error {
	for _, pattern := range []string{"*/chunk.*", "*/image.*"} {
		names, err := fs.Glob(os.DirFS(c.dir), pattern)
		if err != nil {
			return err
		}
		for _, name := range names {
			if c.sizes[name] > 0 {
				continue
			}
			info, err := os.Stat(filepath.Join(c.dir, name))
			if errors.Is(err, fs.ErrNotExist) {
				continue
			} else if err != nil {
				return err
			}
			c.sizes[name] = info.Size()
			c.bytes += info.Size()
		}
	}
	return nil
}
