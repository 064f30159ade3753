package rowstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk/disk"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestTheRetriedHalfOfABatchIsNotTakenForADuplicateAfterAMerge(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		s := c.start()
		left, right := s.open(c.region("t", "", "m")), s.open(c.region("t", "m", ""))
		id := c.requestID()
		first := left.write(id, put("a", "batch"))
		left.put("a", "later")
		merged := left.merge(right)
		if again := merged.write(id, put("a", "batch"), put("z", "batch")); again[0].GetVersion() != first[0].GetVersion() {
			t.Errorf("the left half got %v, and then %v", first[0], again[0])
		}
		merged.expect("a", "later")
		merged.expect("z", "batch")
	})
}

func TestARequestOlderThanTheRegionRemembersHasAnUnknownOutcome(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.config.Bounds.RequestBytes = 16 << 10
		p := c.start().open(c.region("t", "", ""))
		oldest := c.requestID()
		p.write(oldest, put("a", "first"))
		for range 12 {
			p.fill(0, 1000, 0)
			p.checkpoint()
		}
		newest := c.requestID()
		version := p.write(newest, put("a", "last"))[0].GetVersion()
		check := func() {
			c.refused(rpc.Error(p.write(oldest, put("a", "first"))[0].GetError()), region.ErrUnknownOutcome, "older")
			if got := p.write(newest, put("a", "last"))[0]; got.GetVersion() != version {
				t.Errorf("a retry of the newest got %v; want version %d", got, version)
			}
			p.expect("a", "last")
		}
		check()
		p = p.move(c.start())
		check()
		p, _ = p.split("b", p.server)
		check()
		var kept int64
		for _, chunk := range p.layout().Requests {
			kept += chunk.Bytes
		}
		if kept > 3*c.config.Bounds.RequestBytes {
			t.Errorf("%d bytes of requests are kept", kept)
		}
	})
}

func TestSuccessorsRefuseAMarkThatEitherPredecessorWouldHave(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		edit := func(p placed, key string, term, sequence uint64) error {
			var batch rows.Batch
			batch.Put(key, []rows.Column{{Name: "v", Value: "1"}})
			return p.rows.Write(c.ctx, p.target(), &wire.Mark{Term: term, Sequence: sequence}, &batch)
		}
		parent := c.start().open(c.region(region.MetaTable, "", ""))
		c.must(edit(parent, "a", 2, 5))
		left, right := parent.split("m", c.start())
		c.refused(edit(right, "z", 1, 9), region.ErrConflict, "term 2")
		c.refused(edit(right, "z", 2, 4), region.ErrConflict, "command 5")
		right.expectRows(0)
		c.must(edit(left, "a", 2, 5))
		c.must(edit(right, "z", 3, 1))
		c.refused(edit(left.merge(right), "a", 2, 6), region.ErrConflict, "term 3")
	})
}

func TestASealedRegionAndItsSuccessorsAnswerOnlyTheSeal(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		seal := func(p placed, seal string) {
			_, err := p.rows.Service().Seal(c.ctx, &wire.SealRequest{Target: p.target(), Mark: &wire.Mark{Term: 1, Sequence: c.next()}, Seal: seal})
			c.must(err)
		}
		restore := func(p placed) error {
			m := put("a", "restored")
			m.SetVersion = 700
			_, err := p.send(&wire.WriteRequest{RequestId: c.requestID(), Seal: "s", Mutations: []*wire.Mutation{m}})
			return err
		}
		p := c.start().open(c.region("t", "", ""))
		seal(p, "s")
		p, _ = p.split("m", p.server)
		c.refused(p.try(put("a", "1")), region.ErrUnavailable, "sealed")
		_, err := p.get("a")
		c.refused(err, region.ErrUnavailable, "sealed")
		_, err = p.rows.Service().Scan(c.ctx, &wire.ScanRequest{Target: p.target(), Seal: "another"})
		c.refused(err, region.ErrUnavailable, "sealed")
		c.must(restore(p))
		seal(p, "")
		p.expect("a", "restored")
		if got := p.write(c.requestID(), put("a", "2"))[0]; got.GetVersion() != 701 {
			t.Errorf("the next write got %v; want version 701", got)
		}
		c.refused(restore(p), region.ErrConflict, "not sealed")
	})
}

func TestABadWriteIsRefusedWholeAndNamesTheCause(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		s := c.start()
		p := s.open(c.region("t", "", "x"))
		columns := func(names ...string) *wire.Mutation {
			m := &wire.Mutation{Key: []byte("b")}
			for _, name := range names {
				m.Columns = append(m.Columns, &wire.Column{Name: name})
			}
			return m
		}
		for text, bad := range map[string]*wire.Mutation{
			"limit is 8192":     put(strings.Repeat("k", region.MaxKeyBytes+1), ""),
			"limit is 1048576":  put("b", strings.Repeat("v", region.MaxRowBytes)),
			"outside region":    put("x", ""),
			"must rise":         put("a", ""),
			"no name":           columns(""),
			"twice":             columns("c", "d", "c"),
			"limit is 1024":     columns(strings.Repeat("n", region.MaxColumnNameBytes+1)),
			"limit is 16384":    columns(slices.Repeat([]string{"c"}, region.MaxColumns+1)...),
			"unknown operation": {Key: []byte("b"), Op: 9},
			"only a restore":    {Key: []byte("b"), SetVersion: 4},
		} {
			c.refused(p.try(put("a", "good"), bad), region.ErrInvalid, text)
		}
		c.refused(p.try(put("", "")), region.ErrInvalid, "empty key")
		var large []*wire.Mutation
		for i := range 17 {
			large = append(large, put(numbered(i), strings.Repeat("v", 1_000_000)))
		}
		c.refused(p.try(large...), region.ErrInvalid, "16 MiB")
		for text, id := range map[string][]byte{
			"must be 16": nil,
			"clock":      append(binary.BigEndian.AppendUint64(nil, uint64(time.Now().Add(time.Hour).UnixMicro())), "12345678"...),
		} {
			_, err := p.send(&wire.WriteRequest{RequestId: id, Mutations: []*wire.Mutation{put("a", "")}})
			c.refused(err, region.ErrInvalid, text)
		}
		c.refused(s.open(c.region(region.CatalogTable, "", "")).try(put("a", "")), region.ErrInvalid, "read-only")
		if files, _ := c.files.List(c.ctx, ""); len(files) > 0 {
			t.Errorf("the store holds %q", files)
		}
	})
}

func TestARowCannotGrowPastTheLimit(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		p := c.start().open(c.region("t", "", ""))
		half := strings.Repeat("v", region.MaxRowBytes/2)
		p.put("a", half)
		more := &wire.Mutation{Key: []byte("a"), Columns: []*wire.Column{{Name: "another", Value: []byte(half)}}}
		c.refused(rpc.Error(p.write(c.requestID(), more, put("b", "1"))[0].GetError()), region.ErrInvalid, "limit is 1048576")
		p.expect("a", half)
		p.expect("b", "1")
	})
}

func TestAnotherEpochIsStaleAndALostLeaseIsUnavailableOnlyToReaders(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		s := c.start()
		old := s.open(c.region("t", "", ""))
		p := old.move(s)
		_, err := old.get("a")
		c.refused(err, region.ErrStaleRoute, "out of date")
		if e, _ := errors.AsType[*region.Error](err); !slices.Equal(e.Newer, []region.Route{p.route}) {
			t.Errorf("the refusal carries %v", e.Newer)
		}
		s.owner.Lapsed.Store(true)
		c.refused(p.try(put("a", "1")), region.ErrUnknownOutcome, "lease")
		row, err := p.get("a")
		c.refused(err, region.ErrUnavailable, "lease")
		if row != nil {
			t.Errorf("the read gave %v", row)
		}
	})
}

func TestAHeldSnapshotOutlivesCheckpointsButNotItsTime(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		p := c.start().open(c.region("t", "", ""))
		p.fill(0, 3, 1)
		p.checkpoint()
		request := &wire.ScanRequest{Target: p.target(), Limit: 1, Hold: true}
		page, err := p.rows.Service().Scan(c.ctx, request)
		c.must(err)
		p.fill(0, 3, 2)
		p.checkpoint()
		time.Sleep(holdIdle / 2)
		request.Snapshot, request.Range = page.GetSnapshot(), &wire.Range{Start: page.GetResume()}
		page, err = p.rows.Service().Scan(c.ctx, request)
		c.must(err)
		if row := page.GetRows()[0]; string(row.GetKey()) != numbered(1) || string(row.GetColumns()[0].GetValue()) != "x" {
			t.Errorf("the second page holds %v", row)
		}
		time.Sleep(holdIdle + 2*time.Second)
		_, err = p.rows.Service().Scan(c.ctx, request)
		c.refused(err, region.ErrConflict, "has gone")

		request.Snapshot = 0
		for range maxHolds {
			_, err = p.rows.Service().Scan(c.ctx, request)
			c.must(err)
		}
		_, err = p.rows.Service().Scan(c.ctx, request)
		c.refused(err, region.ErrUnavailable, "limit is 1024")
	})
}

func TestAReleasedSnapshotTakesNoRoom(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		p := c.start().open(c.region("t", "", ""))
		p.fill(0, 3, 1)
		for range maxHolds + 1 {
			page, err := p.rows.Service().Scan(c.ctx, &wire.ScanRequest{Target: p.target(), Limit: 1, Hold: true})
			c.must(err)
			nothing := &wire.Range{Start: page.GetResume(), End: page.GetResume()}
			_, err = p.rows.Service().Scan(c.ctx, &wire.ScanRequest{Target: p.target(), Range: nothing, Snapshot: page.GetSnapshot()})
			c.must(err)
		}
	})
}

func TestConditionalIncrementsAreNotLostWhileCheckpointsRunOnBadger(t *testing.T) {
	c := newCluster(t)
	c.config.Cache, c.config.CheckpointEntries = disk.Config{Dir: t.TempDir()}, 5
	p := c.start().open(c.region("t", "", ""))
	p.fill(0, 500, 100)
	p.put("n", "0")
	const writers, each = 4, 50
	var running sync.WaitGroup
	for w := range writers {
		running.Go(func() {
			for try, done := 0, 0; done < each; try++ {
				row, err := p.get("n")
				if err != nil {
					t.Error(err)
					return
				}
				n, _ := strconv.Atoi(string(row.GetColumns()[0].GetValue()))
				m := put("n", strconv.Itoa(n+1))
				m.IfVersion = new(row.GetVersion())
				id := fmt.Appendf(make([]byte, 8), "%d%07d", w, try)
				results, err := p.send(&wire.WriteRequest{RequestId: id, Mutations: []*wire.Mutation{m}})
				if err != nil {
					t.Error(err)
					return
				} else if results[0].GetError() == nil {
					done++
				}
			}
		})
	}
	running.Wait()
	p.expect("n", strconv.Itoa(writers*each))
	p.expectRows(501)
}
