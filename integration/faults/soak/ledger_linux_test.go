package soak

import (
	"errors"
	"fmt"
	"maps"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

// A ledger is rows that are written once, in order, and never again. So no later write can hide the
// loss of one. They lie between the registers, in every region.
type ledger struct {
	acknowledged atomic.Int64
	// uncertain says that the next row may have been written already.
	uncertain bool
}

func ledgerRow(n int64) (key string, columns map[string]string) {
	return fmt.Sprintf("%s/%d", keys[n%registers], n), map[string]string{"n": fmt.Sprint(n)}
}

// extendLedger writes a row on condition that it is absent, so a write that is applied twice is a conflict.
func (w *workload) extendLedger() error {
	l := &w.ledger
	key, columns := ledgerRow(l.acknowledged.Load())
	_, err := w.client.Table(table).Put(w.ctx, key, columns, client.IfVersion(0))
	switch {
	case err == nil || l.uncertain && errors.Is(err, region.ErrConflict):
		l.acknowledged.Add(1)
		l.uncertain = false
	case w.excuseWrite(err):
		l.uncertain = l.uncertain || errors.Is(err, region.ErrUnknownOutcome)
	}
	return nil
}

func (w *workload) verifyLedger() error {
	found, err := w.read(table)
	if err != nil {
		return err
	}
	return found.holdLedger("the table", w.ledger.acknowledged.Load())
}

// rows are the contents of a table, by key.
type rows map[string]client.Row

func (w *workload) read(name string) (rows, error) {
	found := rows{}
	for row, err := range w.client.Table(name).Scan(w.ctx, region.Range{}) {
		if err != nil {
			return nil, fmt.Errorf("scanning %s: %w", name, err)
		}
		found[row.Key] = row
	}
	return found, nil
}

func (r rows) holdLedger(where string, acknowledged int64) error {
	for n := range acknowledged {
		if key, want := ledgerRow(n); !maps.Equal(r[key].Columns, want) {
			return violated("%s has lost the acknowledged row %q: got %v, want %v", where, key, r[key].Columns, want)
		}
	}
	return nil
}
