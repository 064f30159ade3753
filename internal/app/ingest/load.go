package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// A batch is closed when it reaches any of these.
	loadBatchRows   = 8192
	loadBatchBytes  = 4 << 20
	loadBatchValues = 128 << 10

	maxLoadBatchesInFlight = 3
)

// CheckLoadable refuses the name of a table that nothing can be loaded into, so that a caller need
// not read a file to find that out.
func CheckLoadable(table string) error {
	if region.IsSystem(table) {
		return invalid("%s is a system table: it can be read, never written", table)
	}
	return region.CheckTable(table)
}

// Load writes every record to a table or a view, and creates the table if there is none. Each sets
// its row's columns as a put does, so a load that fails part of the way may simply be repeated.
func (s *Source) Load(ctx context.Context, c *client.Client, table string) (created bool, err error) {
	if err := cmp.Or(CheckLoadable(table), s.refusal(s.unchanged())); err != nil {
		return false, err
	}
	rows := &sorter{runBytes: sortRunBytes}
	defer rows.close()
	err = s.each(ctx, func(r record) error { return rows.add(encodeRow(r)) })
	if err := cmp.Or(ctx.Err(), s.refusal(cmp.Or(s.unchanged(), err))); err != nil {
		return false, err
	}
	if created, err = s.prepareTable(ctx, c.Admin(), table); err != nil {
		return false, err
	}
	written, err := s.write(ctx, c.Table(table), rows)
	if err != nil && written > 0 {
		err = fmt.Errorf("%w; at least %d of %d rows were written, and it is safe to load the file again", err, written, s.Rows)
	}
	return created, err
}

func (s *Source) prepareTable(ctx context.Context, admin *client.Admin, table string) (created bool, err error) {
	info, err := admin.Describe(ctx, table)
	if errors.Is(err, region.ErrNoTable) {
		if err = admin.CreateTable(ctx, table, client.TableSpec{}); errors.Is(err, region.ErrExists) {
			return false, nil // Another load was quicker.
		}
		return err == nil, err
	}
	if err != nil || info.View == nil || info.View.Inactive != "" || s.Rows == 0 {
		return false, err
	}
	for _, r := range []record{s.lowest, s.highest} {
		if !info.View.TableKeys.Contains(r.key) {
			return false, s.refusal(atLine(r.line, "key %s is outside view %s", excerpt(r.key), table))
		}
	}
	return false, nil
}

// write reads the next batch while earlier ones are on their way.
func (s *Source) write(ctx context.Context, table *client.Table, rows *sorter) (written uint64, err error) {
	// A failure stops the reading, but not the batches in flight, whose outcomes would become unknown.
	writers, reading := errgroup.WithContext(ctx)
	writers.SetLimit(maxLoadBatchesInFlight)
	if s.options.LastWins {
		writers.SetLimit(1)
	}
	var mu sync.Mutex
	var batch []client.Mutation
	var bytes, values int
	send := func() {
		full := batch
		batch, bytes, values = make([]client.Mutation, 0, len(full)), 0, 0
		writers.Go(func() error {
			if reading.Err() != nil {
				return reading.Err()
			}
			results, err := table.Write(ctx, full)
			mu.Lock()
			defer mu.Unlock()
			for _, result := range results {
				if err = cmp.Or(err, result.Err); result.Err == nil {
					written++
				}
			}
			s.options.Progress(written, s.Rows)
			return err
		})
	}
	err = rows.each(func(key, columns []byte) error {
		m := decodeRow(key, columns)
		batch, bytes, values = append(batch, m), bytes+len(m.Key), values+len(m.Columns)
		for name, value := range m.Columns {
			bytes += len(name) + len(value)
		}
		if len(batch) == loadBatchRows || bytes >= loadBatchBytes || values >= loadBatchValues {
			send()
			return reading.Err()
		}
		return nil
	})
	if err == nil && len(batch) > 0 {
		send()
	}
	failure := writers.Wait()
	return written, cmp.Or(failure, ctx.Err(), err)
}
