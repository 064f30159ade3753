package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rootmeta/rootmeta/region"
)

// databaseDelay is what a database in another zone adds to a round trip.
const databaseDelay = 2 * time.Millisecond

// postgres measures objects on a store in PostgreSQL.
func postgres(ctx context.Context, t *trial) error {
	zooKeeper, err := t.zooKeeper(ctx)
	if err != nil {
		return err
	}
	return errors.Join(besideUpserts(ctx, t, zooKeeper), bucketRequests(ctx, t, zooKeeper), postgresFailover(ctx, t, zooKeeper))
}

// upserts returns counters that are the rows of a table, as most teams would keep them. Each has been called once.
func (d *database) upserts(ctx context.Context, t *trial, size int) (*herd, error) {
	const upsert = "insert into peer.counters as c values ($1, 1) on conflict (key) do update set total = c.total + 1 returning total"
	pool, err := pgxpool.New(ctx, fmt.Sprintf("%s&pool_min_conns=%d&pool_max_conns=%[2]d", d.url(), manyCallers))
	if err != nil {
		return nil, err
	}
	t.cleanup(pool.Close)
	h := newHerd(size, func(key string) (total int64, err error) {
		err = pool.QueryRow(ctx, upsert, key).Scan(&total)
		return total, err
	})
	keys := make([]string, size)
	for i := range keys {
		keys[i] = rowKey(i)
		h.calls[i].Store(1)
		h.sums[i].Store(1)
	}
	if _, err := pool.Exec(ctx, "create schema peer; create table peer.counters (key text primary key, total bigint not null)"); err != nil {
		return nil, err
	}
	if _, err := pool.Exec(ctx, "insert into peer.counters select unnest($1::text[]), 1", keys); err != nil {
		return nil, err
	}
	return h, second(h.turn(callers(manyCallers), size/20)()) // Each connection prepares the statement.
}

func besideUpserts(ctx context.Context, t *trial, zooKeeper string) error {
	defer t.scope()()
	d, err := t.database(ctx)
	if err != nil {
		return err
	}
	f, _, err := t.objectFleet(ctx, zooKeeper, d.url(), 1)
	if err != nil {
		return err
	}
	one, many, err := f.herds(ctx, t)
	if err != nil {
		return err
	}
	upserts, err := d.upserts(ctx, t, t.herdSize())
	if err != nil {
		return err
	}
	// The targets are for a lone database. With a standby, the ratios are only shown.
	measure := func(where string, aim func(target) target) error {
		crowd, calls, lone, costed := callers(manyCallers), sized(t, 15_000, 256), sized(t, 400, 20), sized(t, 60_000, 256)
		rates, err := interleave(sized(t, 5, 1), t.profiled(where, many.turn(crowd, calls)), one.turn(crowd, calls), upserts.turn(crowd, calls))
		if err != nil {
			return err
		}
		took, err := interleave(sized(t, 5, 1), t.profiled(where+" alone", many.turn(oneCaller, lone)), upserts.turn(oneCaller, lone))
		if err != nil {
			return err
		}
		cpu, err := interleave(1, d.cpuOfCall(ctx, many, costed), d.cpuOfCall(ctx, upserts, costed))
		if err := cmp.Or(err, prove(one, many, upserts)); err != nil {
			return err
		}
		work := fmt.Sprintf("calls on %s: %s", where, t.spreadWork())
		t.report(row{work, perSecond, rates[0], rates[1], "1 region", aim(atLeast(0.7))})
		t.report(row{work, perSecond, rates[0], rates[2], "upserts", aim(atLeast(1.6))})
		t.report(row{"a call on " + where + ": 1 caller", seconds, took[0], took[1], "an upsert", aim(atMost(2.5))})
		t.report(row{"the database's processor time for a call on " + where, seconds, cpu[0], cpu[1], "an upsert", aim(atMost(0.25))})
		t.report(row{"calls that one core of the database can carry on " + where, perSecond, 1 / cpu[0], 1 / cpu[1], "upserts", target{}})
		return nil
	}
	if err := measure("PostgreSQL", func(bound target) target { return bound }); err != nil {
		return err
	}
	if err := d.addStandby(ctx, t); err != nil {
		return err
	}
	return measure("PostgreSQL with a synchronous standby", func(target) target { return target{} })
}

// cpuOfCall returns the side whose figure is the primary's processor time for a call. Autovacuum comes once a minute,
// and would charge one side for the other's dead rows. So a turn starts with none, and pays for vacuuming its own.
func (d *database) cpuOfCall(ctx context.Context, h *herd, calls int) side {
	const tick = 0.01 // A quick run may use less than the kernel counts.
	return func() (float64, error) {
		if err := d.execute(ctx, "vacuum analyze"); err != nil {
			return 0, err
		}
		before, beforeErr := d.cpuSeconds()
		err := cmp.Or(beforeErr, second(h.turn(callers(manyCallers), calls)()), d.execute(ctx, "vacuum"))
		after, afterErr := d.cpuSeconds()
		return max(after-before, tick) / float64(calls), cmp.Or(err, afterErr)
	}
}

// bucketRequests counts requests of every kind, from when all regions are open.
func bucketRequests(ctx context.Context, t *trial, zooKeeper string) error {
	defer t.scope()()
	d, err := t.database(ctx)
	if err != nil {
		return err
	}
	b, err := t.bucket(ctx)
	if err != nil {
		return err
	}
	f, _, err := t.objectFleet(ctx, zooKeeper, d.url(), 1, append(b.env, "ROOTMETA_BUCKET="+b.location)...)
	if err != nil {
		return err
	}
	h, err := f.herd(ctx, t.herdSize(), t.manyRegions())
	if err != nil {
		return err
	}
	calls, before := sized(t, 250_000, 256), b.requests.Load()
	if err := cmp.Or(second(h.turn(callers(manyCallers), calls)()), prove(h)); err != nil {
		return err
	}
	requests := b.requests.Load() - before
	// A cluster that ignored its bucket would meet the target too.
	if err := f.createPlain(ctx, "bulk"); err != nil {
		return err
	}
	before = b.billed.Load()
	if err := fill(ctx, f.Table("bulk"), 8<<10, fillValueBytes, rowKey, nil); err != nil {
		return err
	}
	if _, err := t.command(ctx, "checkpoint", "bulk", "--cluster", f.address); err != nil {
		return err
	}
	if b.billed.Load() == before {
		return errors.New("a table of 8 MiB did not reach the bucket")
	}
	t.report(limited("requests to the bucket for 1,000 writes, with --bucket: "+t.spreadWork(), digits, 1000*float64(requests)/float64(calls), 1))
	return nil
}

// postgresFailover times the death of a server with one long journal, as failover does on S3, and of one with many regions.
func postgresFailover(ctx context.Context, t *trial, zooKeeper string) error {
	const limit = 0.7
	long := failure{name: "SIGKILL on PostgreSQL", signal: syscall.SIGKILL, burden: burden{1, 1}, batches: sized(t, 1900, 10), onDatabase: true}
	took, err := interleave(sized(t, 3, 1),
		func() (float64, error) { return long.once(ctx, t, zooKeeper) },
		func() (float64, error) { return failSpread(ctx, t, zooKeeper) })
	if err != nil {
		return err
	}
	work := fmt.Sprintf("writable after SIGKILL, %v a call of the database: ", databaseDelay)
	t.report(limited(work+"1 region, 1,900 batches", seconds, took[0], limit))
	t.report(limited(work+"a third of "+counted(t.manyRegions(), "region")+" of objects", seconds, took[1], limit))
	return nil
}

// farDatabase returns the location of a new store in PostgreSQL, and a function that moves it databaseDelay away.
func (t *trial) farDatabase(ctx context.Context) (store string, slow func(), _ error) {
	d, err := t.database(ctx)
	if err != nil {
		return "", nil, err
	}
	r, err := t.relay(ctx, d.address)
	if err != nil {
		return "", nil, err
	}
	return d.urlOf("app", r.address, "app"), func() { r.slow(databaseDelay) }, nil
}

// failSpread kills one of three servers of objects, and waits until each of its regions has taken a call.
func failSpread(ctx context.Context, t *trial, zooKeeper string) (float64, error) {
	defer t.scope()()
	store, slow, err := t.farDatabase(ctx)
	if err != nil {
		return 0, err
	}
	f, programs, err := t.objectFleet(ctx, zooKeeper, store, regionServers)
	if err != nil {
		return 0, err
	}
	h, err := f.herd(ctx, t.herdSize(), t.manyRegions())
	if err != nil {
		return 0, err
	}
	busy, victim := h.turn(callers(manyCallers), sized(t, 15_000, 256)), programs[0]
	routes, err := f.routes(ctx, spreadCounters, t.manyRegions())
	if err := cmp.Or(err, second(busy())); err != nil {
		return 0, err
	}
	lost := slices.DeleteFunc(routes, func(r region.Route) bool { return r.Server != victim.listen })
	if share := t.manyRegions() / regionServers; len(lost) < share-share/10 {
		return 0, fmt.Errorf("the server to be killed has only %d regions", len(lost))
	}
	slow()
	took, err := t.profiled("SIGKILL", timed(func() error {
		victim.signal(syscall.SIGKILL)
		return second(callers(len(lost))(len(lost), func(i int) error {
			key := keyIn(lost[i])
			return awaitHeir(ctx, f.Table(spreadCounters), key, victim.listen, func() error { return second(h.add(key)) })
		}))
	}))()
	if err != nil {
		return 0, err
	}
	return took, cmp.Or(second(h.turn(callers(manyCallers), sized(t, 2000, 256))()), prove(h))
}
