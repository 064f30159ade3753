package main

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/host"
	"github.com/rootmeta/rootmeta/internal/engine/host/hosttest"
	"github.com/rootmeta/rootmeta/internal/engine/objects"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/rowstore"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// expireKeys times the expiry of one object's idempotency keys. A server would first wait a day, so this runs
// the same transactions on a row store in this process, and tells them the time.
func expireKeys(ctx context.Context, t *trial, keys int) (float64, error) {
	const keysAWrite = 1000
	owner := &hosttest.Owner{}
	stored, err := rowstore.Open(host.Config{Store: store.NewMemory(), Owner: owner})
	if err != nil {
		return 0, err
	}
	t.cleanup(func() { _ = stored.Stop() }) // Its cache is in memory.
	owner.Handler = stored
	o := loneObject{stored, region.Route{Region: region.Region{Table: counters, UID: objectrow.UIDPrefix, ID: 1}, Epoch: 1}}
	err = owner.Open(ctx, o.route)
	now := time.Now()
	for from := 0; from < keys && err == nil; from += keysAWrite {
		err = o.transact(ctx, now, func(txn *method.Txn) error {
			for i := from; i < min(from+keysAWrite, keys); i++ {
				txn.Remember(&wire.CallRequest{Method: add.Name, Argument: []byte("0"), IdempotencyKey: []byte(rowKey(i))}, &wire.CallResponse{}, now)
			}
			return nil
		})
	}
	if err != nil {
		return 0, err
	}
	return timed(func() error {
		const rowsAKey = 2 // its receipt, and its place in the order of expiry
		return takeAll(keys*rowsAKey, func() (deleted int, err error) {
			err = o.transact(ctx, now.Add(2*method.Remembered), func(txn *method.Txn) error {
				_, err := txn.Expire()
				deleted = txn.Rows().Writes.Len()
				return err
			})
			return deleted, err
		})
	})()
}

// A loneObject is the only object of a region, and has one caller.
type loneObject struct {
	store *rowstore.Store
	route region.Route
}

// transact runs a transaction as if at some time, and waits until its writes are durable.
func (o loneObject) transact(ctx context.Context, now time.Time, body func(*method.Txn) error) error {
	const key = "o"
	basis, err := o.store.Basis(ctx, o.route, true)
	if err != nil {
		return err
	}
	defer basis.Release()
	txn := method.NewTxn(key, now, basis.Version(), objects.RowsOf(basis.View))
	if err := body(txn); err != nil {
		return err
	}
	var batch rows.Batch
	for row, w := range txn.Rows().Writes.Scan {
		if w.Deleted {
			batch.Delete(row)
		} else {
			batch.Replace(row, rows.Column{Name: objectrow.Column, Value: w.Value})
		}
	}
	call, err := o.store.Enter(ctx, rpc.Target(o.route, key))
	if err != nil {
		return err
	}
	ticket, err := basis.Submit("", key, "", &batch)
	if err == nil {
		err = ticket.Wait(ctx)
	}
	return call.Leave(ctx, err)
}
