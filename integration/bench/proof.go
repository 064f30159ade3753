package main

import (
	"context"
	"fmt"

	"github.com/rootmeta/rootmeta/client"
)

// allHits fails unless a cache has answered just so many lookups, by itself, between two readings.
func allHits(before, after client.Stats, lookups uint64) error {
	if hits, calls := after.Hits-before.Hits, after.Lookups-before.Lookups; hits != lookups || calls != 0 {
		return fmt.Errorf("%d lookups were to be hits, but the cache counts %d hits and %d calls", lookups, hits, calls)
	}
	return nil
}

// allMisses fails unless each of so many lookups went to a server between two readings.
func allMisses(before, after client.Stats, lookups uint64) error {
	if misses, calls := after.Misses-before.Misses, after.Lookups-before.Lookups; misses < lookups || calls < lookups || after.Hits != before.Hits {
		return fmt.Errorf("%d lookups were to be misses, but the cache counts %d hits, %d misses and %d calls", lookups, after.Hits-before.Hits, misses, calls)
	}
	return nil
}

// A carousel makes any number of uncached lookups. It goes round four tables of one region each,
// through a cache that has room for one route and may reprieve it once.
type carousel struct {
	client *client.Client
	tables []*client.Table
	turn   int
}

func (c *cluster) carousel(ctx context.Context, t *trial, tables [4]string) (*carousel, error) {
	own, err := c.dial(ctx, client.WithCacheRoutes(1))
	if err != nil {
		return nil, err
	}
	t.cleanup(func() { _ = own.Close() }) // Nothing is in flight.
	round := &carousel{client: own}
	for _, name := range tables {
		round.tables = append(round.tables, own.Table(name))
	}
	return round, nil
}

// next looks up the next table, and returns the seconds that it took. It fails if that was a hit.
func (c *carousel) next(ctx context.Context) (float64, error) {
	table, before := c.tables[c.turn%len(c.tables)], c.client.Stats()
	c.turn++
	took, err := timed(func() error {
		_, err := table.Locate(ctx, "key")
		return err
	})()
	if err != nil {
		return 0, err
	}
	return took, allMisses(before, c.client.Stats(), 1)
}
