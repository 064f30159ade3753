package main

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

// room fills a table, deletes every row, and waits for the store to shrink.
func room(ctx context.Context, t *trial) error {
	const valueBytes = 20_000
	rows := sized(t, 60_000, 200)
	s, err := t.standalone(ctx)
	if err == nil {
		err = s.createPlain(ctx, "t")
	}
	if err != nil {
		return err
	}
	table, key := s.Table("t"), func(i int) string { return fmt.Sprintf("k%06d", i) }
	if err := fill(ctx, table, rows, valueBytes, key, nil); err != nil {
		return err
	}
	deletes := make([]client.Mutation, rows)
	for i := range deletes {
		deletes[i] = client.Mutation{Key: key(i), Delete: true}
	}
	if _, err := table.Write(ctx, deletes); err != nil {
		return err
	}
	took, err := timed(func() error {
		return await(ctx, "the room to come back", time.Second, func() (bool, error) {
			return bytesUnder(filepath.Join(s.data, "store")) < int64(rows*valueBytes/100), nil
		})
	})()
	if err != nil {
		return err
	}
	size := byteSize(float64(rows * valueBytes))
	t.report(limited("until 99% of "+size+" of deleted rows has left the store", seconds, took, 120))
	took, err = timed(func() error {
		for _, err := range table.Scan(ctx, region.Range{}, client.Limit(1)) {
			return err
		}
		return nil
	})()
	t.report(row{work: "a scan of the empty table after that", unit: seconds, ours: took})
	return err
}

func bytesUnder(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error { // Files come and go meanwhile.
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}
