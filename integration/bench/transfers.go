package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// transfers sets those of the suite messages beside their peers.
func transfers(ctx context.Context, t *trial) error {
	zooKeeper, err := t.zooKeeper(ctx)
	if err != nil {
		return err
	}
	return errors.Join(besideOneWayCalls(ctx, t, zooKeeper), besideTransactions(ctx, t, zooKeeper))
}

// besideOneWayCalls compares with Restate, which is called over HTTP, and journals each step of a call.
func besideOneWayCalls(ctx context.Context, t *trial, zooKeeper string) error {
	defer t.scope()()
	_, ours, h, err := t.openBank(ctx, zooKeeper, t.newPath("store"), 1)
	if err != nil {
		return err
	}
	r, err := t.restateServer(ctx)
	if err != nil {
		return err
	}
	theirs := r.bank(ctx, t.bankSize())
	rates, err := interleave(sized(t, 3, 1),
		t.profiled("directory", ours.turn(ctx, t, sized(t, 15_000, 256), ours.anyAccount)), theirs.turn(ctx, t, sized(t, 2500, 64), theirs.anyAccount))
	if err != nil {
		return err
	}
	if err := cmp.Or(audit(ours, theirs), prove(h)); err != nil {
		return err
	}
	t.report(row{"transfers, until credited: " + t.bankWork(), perSecond, rates[0], rates[1], "Restate's one-way calls", atLeast(5)})
	return nil
}

func (r *restateServer) bank(ctx context.Context, size int) *bank {
	return &bank{
		books:   make([]atomic.Int64, size),
		servers: []*process{r.process},
		transfer: func(from string, p payment) error {
			body, _ := json.Marshal(p) // It is only text and a number.
			return post(ctx, r.web, r.ingress+"/Account/"+from+"/Transfer", string(body), nil)
		},
		balance: func(key string) (balance int64, err error) {
			err = post(ctx, r.web, r.ingress+"/Account/"+key+"/Balance", "{}", &balance)
			return balance, err
		},
		tally: func() (now creditTally, err error) {
			err = post(ctx, r.web, r.service+"/tally", "", &now)
			return now, err
		},
	}
}

func besideTransactions(ctx context.Context, t *trial, zooKeeper string) error {
	defer t.scope()()
	d, err := t.database(ctx)
	if err != nil {
		return err
	}
	_, ours, h, err := t.openBank(ctx, zooKeeper, d.url(), 1)
	if err != nil {
		return err
	}
	theirs, err := d.bank(ctx, t)
	if err != nil {
		return err
	}
	calls := sized(t, 15_000, 256)
	rates, err := interleave(sized(t, 3, 1),
		t.profiled("PostgreSQL", ours.turn(ctx, t, calls, ours.anyAccount)), theirs.turn(ctx, t, calls, theirs.anyAccount))
	if err != nil {
		return err
	}
	if err := cmp.Or(audit(ours, theirs), prove(h)); err != nil {
		return err
	}
	t.report(row{"transfers on PostgreSQL, until credited: " + t.bankWork(), perSecond, rates[0], rates[1], "transactions of two updates", target{}})
	return nil
}

// bank returns accounts that are the rows of a table. A transfer is at its best: a batch is one transaction
// in one round trip, and it takes its locks in order of key, so that none deadlocks.
func (d *database) bank(ctx context.Context, t *trial) (*bank, error) {
	const update = "update peer.accounts set balance = balance + $2 where key = $1"
	pool, err := pgxpool.New(ctx, fmt.Sprintf("%s&pool_min_conns=%d&pool_max_conns=%[2]d", d.url(), manyCallers))
	if err != nil {
		return nil, err
	}
	t.cleanup(pool.Close)
	b := &bank{books: make([]atomic.Int64, t.bankSize())}
	b.transfer = func(from string, p payment) error {
		if from > p.To {
			from, p = p.To, payment{from, -p.Amount}
		}
		var batch pgx.Batch
		batch.Queue(update, from, -p.Amount)
		batch.Queue(update, p.To, p.Amount)
		return pool.SendBatch(ctx, &batch).Close()
	}
	b.balance = func(key string) (balance int64, err error) {
		err = pool.QueryRow(ctx, "select balance from peer.accounts where key = $1", key).Scan(&balance)
		return balance, err
	}
	keys := make([]string, len(b.books))
	for i := range keys {
		keys[i] = rowKey(i)
	}
	if _, err := pool.Exec(ctx, "create schema peer; create table peer.accounts (key text primary key, balance bigint not null)"); err != nil {
		return nil, err
	}
	if _, err := pool.Exec(ctx, "insert into peer.accounts select unnest($1::text[]), 0", keys); err != nil {
		return nil, err
	}
	return b, second(b.turn(ctx, t, len(keys)/2, b.anyAccount)()) // Each connection prepares the statement.
}
