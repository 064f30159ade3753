package rowstore

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk/disk"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestAWriterWhoseClockIsFastLocksNobodyOut(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.config.Bounds.RequestBytes = 16 << 10
		p := c.start().open(c.region("t", "", ""))
		tryAt := func(lead time.Duration) error {
			id := binary.BigEndian.AppendUint64(nil, uint64(time.Now().Add(lead).UnixMicro()))
			results, err := p.send(&wire.WriteRequest{RequestId: binary.BigEndian.AppendUint64(id, c.next()), Mutations: []*wire.Mutation{put("a", "1")}})
			if err != nil {
				return err
			}
			return rpc.Error(results[0].GetError())
		}
		var refusal error
		for i := 0; refusal == nil; i++ {
			if refusal = tryAt(2 * time.Minute); i%500 == 0 {
				p.checkpoint()
			}
			if time.Sleep(time.Millisecond); i == 20_000 {
				t.Fatal("the request memory has no bound")
			}
		}
		c.refused(refusal, region.ErrUnavailable, "check both clocks")
		for range 200 { // through the time that the fast clock had reached
			c.must(tryAt(-20 * time.Second))
			p.checkpoint()
			time.Sleep(time.Second)
		}
	})
}

func TestMemoryIsRelievedManyRegionsAtATime(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.config.MemoryBytes = 200 << 10
		var running, most atomic.Int64
		s := c.startWatched(func(call store.Call) error {
			if call.Op == "create" && !call.Done && strings.Contains(call.Name, "/chunk.") {
				most.Store(max(most.Load(), running.Add(1)))
				time.Sleep(20 * time.Millisecond)
				running.Add(-1)
			}
			return nil
		})
		for i := range 60 {
			s.open(c.region(fmt.Sprint("t", i), "", "")).put("a", strings.Repeat("v", 10<<10))
		}
		time.Sleep(time.Second)
		if used := s.rows.Usage().MemoryBytes; most.Load() < 8 || used > c.config.MemoryBytes {
			t.Errorf("%d checkpoints ran at once, and left %d bytes", most.Load(), used)
		}
	})
}

func TestARegionThatIsNotUsedIsLetGoAndComesBackWhole(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		s := c.start()
		idle, used := s.open(c.region("t", "", "m")), s.open(c.region("t", "m", ""))
		_, err := idle.get("a") // It is remembered to have no files.
		c.refused(err, region.ErrNoRow, "")
		id := c.requestID()
		first := idle.write(id, put("a", "1"))[0].GetVersion()
		used.put("z", "1")
		for range 2 {
			for range 6 {
				time.Sleep(time.Minute)
				used.expect("z", "1")
				if size, err := s.rows.Measure(c.ctx, idle.route); size.Rows != 1 || err != nil {
					t.Fatalf("Measure: %+v, %v", size, err)
				}
			}
			if n := s.rows.Usage().Regions; n != 1 {
				t.Fatalf("%d regions are held, want just the one in use", n)
			}
			if idle.expect("a", "1"); idle.write(id, put("a", "again"))[0].GetVersion() != first {
				t.Error("a retry was carried out again")
			}
		}
	})
}

func TestAFullCacheServesFromTheStoreAndNeverWhatIsLostThere(t *testing.T) {
	c := newCluster(t)
	c.config.Cache = disk.Config{Dir: t.TempDir(), Bytes: 1 << 10}
	p := c.start().open(c.region("t", "", ""))
	noise := func(i int) string {
		value := make([]byte, 20_000) // too large to stay hot
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(value)
		return string(value)
	}
	for i := range 10 {
		p.put(numbered(i), noise(i))
	}
	p.checkpoint()
	left, right := p.split(numbered(5), p.server)
	left.expect(numbered(0), noise(0))
	right.expect(numbered(9), noise(9))

	c.must(c.files.Delete(c.ctx, c.list(p.route.Region, "chunk.")...))
	_, err := left.get(numbered(1))
	c.refused(err, region.ErrUnavailable, "is missing")
	_, err = left.get(numbered(2))
	c.refused(err, region.ErrDamaged, "is missing")
}
