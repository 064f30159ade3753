package index

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

const maxQueries = 16_384

func (s *service) Lookup(ctx context.Context, request *wire.LookupRequest) (*wire.LookupResponse, error) {
	queries := request.GetQueries()
	if len(queries) > maxQueries {
		return nil, region.Errorf(region.ErrInvalid, "a lookup has %d queries; the limit is %d", len(queries), maxQueries)
	}
	reply := &wire.LookupResponse{Answers: make([]*wire.Answer, len(queries))}
	room := rpc.PageBytes
	for i, query := range queries {
		if room <= 0 {
			reply.Answers[i] = &wire.Answer{}
			continue
		}
		l := lookup{query: query, stuck: s.stuck, room: room}
		reply.Answers[i] = s.answer(ctx, &l)
		room -= l.routes.Bytes()
	}
	return reply, nil
}

func (s *service) answer(ctx context.Context, l *lookup) *wire.Answer {
	err := s.read(ctx, l.query.GetTarget(), l.read)
	if err != nil && (!l.query.GetFollowerOk() || !s.answerAsFollower(ctx, l, err)) {
		return &wire.Answer{Error: rpc.WireError(err)}
	}
	return &wire.Answer{Routes: l.routes.Routes(), Answered: l.answered}
}

// answerAsFollower runs a lookup that this server has refused as the owner, and reports whether it could.
func (s *service) answerAsFollower(ctx context.Context, l *lookup, refusal error) bool {
	table, key := l.query.GetTarget().GetTable(), string(l.query.GetTarget().GetKey())
	if stale, ok := errors.AsType[*region.Error](refusal); ok && len(stale.Newer) > 0 && stale.Newer[0].Contains(key) {
		// The follower that was meant has become the owner. The caller took it for a follower, and
		// the region may not be the one that it had in mind, so this too is only a hint.
		return s.read(ctx, rpc.Target(stale.Newer[0], key), l.read) == nil
	}
	if !errors.Is(refusal, region.ErrStaleRoute) && !errors.Is(refusal, region.ErrUnavailable) {
		return false
	}
	l.stuck = nil // A copy may be behind, so an old epoch in it is no news.
	followed, err := s.rows.ReadFollowed(table, key, func(r region.Region, v *rows.View) error { return l.run(r.Range, v) })
	return followed && err == nil
}

// A lookup is the answer to one query, in the making.
type lookup struct {
	query *wire.Query
	stuck func(region.Route)
	room  int // bytes

	routes   rpc.Packer
	last     string // the key of the last row among them
	answered uint32
	err      error
}

func (l *lookup) read(route region.Route, v *rows.View) error { return l.run(route.Range, v) }

func (l *lookup) run(keys region.Range, v *rows.View) error {
	const maxExpected = 64
	l.routes, l.last, l.answered, l.err = rpc.Packer{Expected: 1 + int(min(l.query.GetPrefetch(), maxExpected))}, "", 0, nil
	var previous string
	for _, asked := range l.query.GetProbes() {
		probe := string(asked)
		if probe == "" || probe < previous {
			return region.Errorf(region.ErrInvalid, "probe %d is empty, or below the one before", l.answered+1)
		}
		if l.answered > 0 && l.routes.Bytes() >= l.room {
			break
		}
		if err := l.probe(keys, v, probe); err != nil {
			return err
		}
		l.answered++
		previous = probe
	}
	return nil
}

func (l *lookup) probe(keys region.Range, v *rows.View, probe string) error {
	// The scans stay within the probe's table: next to it may lie all the tombstones of a dropped one.
	keys = keys.Intersect(region.Prefix(meta.TableOf(probe) + "\x00"))
	err := v.Scan(region.Range{End: probe}.Intersect(keys), true, func(row rows.Row) bool {
		l.add(row)
		l.checkStuck(row, probe)
		return false
	})
	left := l.query.GetPrefetch()
	if err != nil || l.err != nil || left == 0 {
		return cmp.Or(err, l.err)
	}
	err = v.Scan(region.Range{Start: probe}.Intersect(keys), false, func(row rows.Row) bool {
		if l.routes.Bytes() >= l.room {
			return false
		}
		l.add(row)
		left--
		return left > 0 && l.err == nil
	})
	return cmp.Or(err, l.err)
}

// add appends a row, unless an earlier probe has.
func (l *lookup) add(row rows.Row) {
	if row.Key <= l.last {
		return
	}
	route, err := decode(row)
	if err != nil {
		l.err = err
		return
	}
	l.routes.Add(route)
	l.last = row.Key
}

func (l *lookup) checkStuck(row rows.Row, probe string) {
	if l.stuck == nil || l.query.GetRefusedEpoch() == 0 {
		return
	}
	r, err := decode(row)
	if err != nil || r.Epoch != l.query.GetRefusedEpoch() || r.End != "" && probe > meta.Boundary(r.Table, r.End) {
		return
	}
	// The strings are cut from a page, which a queue of routes should not keep alive.
	for _, s := range []*string{&r.Table, &r.UID, &r.Start, &r.End, &r.Group, &r.Server, &r.Endpoint} {
		*s = strings.Clone(*s)
	}
	l.stuck(r)
}
