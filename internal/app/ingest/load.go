package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// A batch is closed when it reaches any of these.
	loadBatchRows   = 8192
	loadBatchBytes  = 4 << 20
	loadBatchValues = 128 << 10

	maxLoadBatchesInFlight = 3

	// A load waits for namePatience for a table that somebody else is still filling.
	namePatience, nameRetryEvery = 10 * time.Minute, 200 * time.Millisecond
)

// CheckLoadable refuses the name of a table that nothing can be loaded into, so that a caller need
// not read a file to find that out.
func CheckLoadable(table string) error {
	if region.IsSystem(table) {
		return invalid("%s is a system table: it can be read, never written", table)
	}
	return region.CheckTable(table)
}

// A StoppedError is the failure of a load that had begun to write. Its text says what became of the table.
type StoppedError struct {
	cause   error
	outcome string
}

func (e *StoppedError) Error() string {
	if errors.Is(e.cause, context.Canceled) {
		return "interrupted; " + e.outcome
	}
	return e.cause.Error() + "; " + e.outcome
}

func (e *StoppedError) Unwrap() error { return e.cause }

// Load writes every record to a table or a view. If there is none, it makes a table, which appears with all its rows or
// not at all. Each record sets its row's columns as a put does, so a load that fails may simply be repeated.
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
	for giveUp := time.Now().Add(namePatience); ; {
		info, err := c.Admin().Describe(ctx, table)
		if err == nil {
			return false, s.loadInto(ctx, c.Table(table), info, rows)
		} else if !errors.Is(err, region.ErrNoTable) {
			return false, err
		}
		// If the name is taken, another load or a restore was quicker. Its table will soon appear, or be given up.
		err = s.loadNew(ctx, c, table, rows)
		if !errors.Is(err, region.ErrExists) || time.Now().After(giveUp) || wait.Sleep(ctx, nameRetryEvery) != nil {
			return err == nil, err
		}
	}
}

func (s *Source) loadInto(ctx context.Context, table *client.Table, info client.TableInfo, rows *sorter) error {
	if err := s.checkView(table.Name(), info); err != nil {
		return err
	}
	written, err := s.write(ctx, rows, func(ctx context.Context, batch []client.Mutation) (written int, err error) {
		results, err := table.Write(ctx, batch)
		for _, result := range results {
			if err = cmp.Or(err, result.Err); result.Err == nil {
				written++
			}
		}
		return written, err
	})
	if err != nil {
		return &StoppedError{err, fmt.Sprintf("at least %d of %d rows were written, and it is safe to load the file again", written, s.Rows)}
	}
	return nil
}

func (s *Source) checkView(table string, info client.TableInfo) error {
	if info.View == nil || info.View.Inactive != "" || s.Rows == 0 {
		return nil
	}
	for _, r := range []record{s.lowest, s.highest} {
		if !info.View.TableKeys.Contains(r.key) {
			return s.refusal(atLine(r.line, "key %s is outside view %s", excerpt(r.key), table))
		}
	}
	return nil
}

// A batchWriter writes mutations that are in order of key, and returns how many it is sure of.
type batchWriter func(context.Context, []client.Mutation) (written int, err error)

// write reads the next batch while earlier ones are on their way.
func (s *Source) write(ctx context.Context, rows *sorter, writeBatch batchWriter) (written uint64, err error) {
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
			n, err := writeBatch(ctx, full)
			mu.Lock()
			defer mu.Unlock()
			written += uint64(n)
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
