package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rootmeta/rootmeta/region"
)

// bulk times the commands that move whole tables, as a user runs them.
func bulk(ctx context.Context, t *trial) error {
	rows := sized(t, 1_000_000, 2000)
	small, large, err := grow(rows, func(rows int) (figures, error) { return bulkOnce(ctx, t, rows) })
	if err != nil {
		return err
	}
	for _, step := range []string{"load", "savepoint", "restore", "migrate"} {
		t.report(row{step + ": " + counted(rows, "row"), seconds, large[step], small[step], counted(rows/10, "row"), tenfold})
	}
	t.report(row{"load: " + counted(rows, "row"), perSecond, float64(rows) / large["load"], large["puts"], "single puts, 64 callers", atLeast(5)})
	work := fmt.Sprintf("load: %s into %s", counted(rows, "row"), counted(t.manyRegions(), "region"))
	t.report(row{work, seconds, large["spread load"], large["load"], "a new table", target{}})
	return nil
}

func bulkOnce(ctx context.Context, t *trial, rows int) (figures, error) {
	defer t.scope()()
	csv, legacy, savepoint := t.newPath("rows.csv"), t.newPath("topics.json"), t.newPath("savepoint")
	if err := errors.Join(os.WriteFile(csv, csvRows(rows), 0o600), os.WriteFile(legacy, legacyRows(rows), 0o600)); err != nil {
		return nil, err
	}
	s, err := t.standalone(ctx)
	if err != nil {
		return nil, err
	}
	f := figures{}
	if f["puts"], err = singlePuts(ctx, s, min(rows, 100_000)); err != nil {
		return nil, err
	}
	for _, step := range []struct {
		name, makes string
		args        []string
	}{
		{"load", "loaded", []string{"load", "loaded", csv, "--key", "id"}},
		{"savepoint", "", []string{"savepoint", "create", savepoint, "--table", "loaded"}},
		{"restore", "restored", []string{"savepoint", "restore", savepoint, "--table", "loaded=restored"}},
		{"migrate", "migrated", []string{"migrate", "migrated", legacy}},
	} {
		f[step.name], err = t.profiled(fmt.Sprint(step.name, " ", rows), func() (float64, error) {
			return t.command(ctx, append(step.args, "--cluster", s.address)...)
		})()
		if err == nil && step.makes != "" {
			err = holds(ctx, s, step.makes, rows)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := s.holdStill(ctx); err != nil {
		return nil, err
	}
	if err := s.createOpen(ctx, "spread", t.manyRegions()); err != nil {
		return nil, err
	}
	if f["spread load"], err = t.command(ctx, "load", "spread", csv, "--key", "id", "--cluster", s.address); err != nil {
		return nil, err
	}
	return f, holds(ctx, s, "spread", t.manyRegions()+rows)
}

func csvRows(rows int) []byte {
	text := []byte("id,name,note\n")
	for i := range rows {
		text = fmt.Appendf(text, "%s,%s,%s\n", rowKey(i), rowValue(16), rowValue(64))
	}
	return text
}

// legacyRows returns a RocketMQ broker's file of topics.
func legacyRows(rows int) []byte {
	text := []byte(`{"topicConfigTable":{`)
	for i := range rows {
		text = fmt.Appendf(text, `"%[1]s":{"order":false,"perm":6,"readQueueNums":8,"topicName":"%[1]s","writeQueueNums":8},`, rowKey(i))
	}
	return append(bytes.TrimSuffix(text, []byte(",")), "}}"...)
}

// singlePuts returns the rate at which rows like those of csvRows are put one by one.
func singlePuts(ctx context.Context, s *standalone, rows int) (float64, error) {
	if err := s.createPlain(ctx, "put"); err != nil {
		return 0, err
	}
	table, name, note := s.Table("put"), rowValue(16), rowValue(64)
	return callers(manyCallers)(rows, func(i int) error {
		key := rowKey(i)
		_, err := table.Put(ctx, key, map[string]string{"id": key, "name": name, "note": note})
		return err
	})
}

// command runs rootmeta to its end, and returns the seconds that it took.
func (t *trial) command(ctx context.Context, args ...string) (float64, error) {
	p, err := t.rootmeta(ctx, nil, args...)
	if err != nil {
		return 0, err
	}
	took, err := timed(func() error { return p.wait(ctx) })()
	if err == nil && p.err != nil {
		err = p.failure()
	}
	return took, err
}

func holds(ctx context.Context, s *standalone, table string, rows int) error {
	found := 0
	for _, err := range s.Table(table).Scan(ctx, region.Range{}) {
		if err != nil {
			return err
		}
		found++
	}
	if found != rows {
		return fmt.Errorf("table %s has %d rows, not %d", table, found, rows)
	}
	return nil
}
