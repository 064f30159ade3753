package limits

import (
	"context"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A server that admits so many requests, and holds each for a sync at least, can serve no more than capacity.
const (
	admitted = 8
	syncTime = 200 * time.Millisecond
	capacity = admitted * int(time.Second/syncTime) // writes a second
)

// A crowd writes at a steady rate, whatever the answers, and never retries.
type crowd struct {
	rows   wire.RowsClient
	target *wire.Target
	serial uint64

	mu      sync.Mutex
	written []string
	waiting int
}

// A tally is what came of one spell of load.
type tally struct {
	served, maxWaiting, maxGoroutines int
	refusals                          []error
}

func (c *crowd) offer(ctx context.Context, perSecond, seconds int) (result tally) {
	var callers sync.WaitGroup
	for range perSecond * seconds {
		c.serial++
		key := fmt.Sprintf("%06d", c.serial)
		request := &wire.WriteRequest{Target: c.target, RequestId: requestID(time.Now(), c.serial), Mutations: []*wire.Mutation{{Key: []byte(key)}}}
		c.mu.Lock()
		c.waiting++
		result.maxWaiting, result.maxGoroutines = max(result.maxWaiting, c.waiting), max(result.maxGoroutines, runtime.NumGoroutine())
		c.mu.Unlock()
		callers.Go(func() {
			_, err := c.rows.Write(ctx, request)
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.waiting--; err != nil {
				result.refusals = append(result.refusals, err)
			} else {
				result.served, c.written = result.served+1, append(c.written, key)
			}
		})
		time.Sleep(time.Second / time.Duration(perSecond))
	}
	callers.Wait()
	return result
}

// idleWorker matches the stack of a goroutine that waits to be used again.
var idleWorker = regexp.MustCompile(`^goroutine .*\n.*/workers\.\(\*Set\)\.run\(`)

// ownGoroutines leaves out those that are kept by design: idle workers, and those that run only gRPC's code. Nodes connect
// to each other when they first need to, which may be during the storm.
func ownGoroutines() (n int) {
	stacks := make([]byte, 4<<20)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if strings.Contains(stack, "github.com/rootmeta/rootmeta/") && !idleWorker.MatchString(stack) {
			n++
		}
	}
	return n
}

func TestUnderTenTimesItsCapacityAServerShedsWorkAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const seconds = 3 * int(sessionTimeout/time.Second) // long enough to be declared dead for any reason
		ctx := t.Context()
		c, syncNanos := onSlowDisk(t, admit.Limits{Requests: admitted})
		must(t, c.Admin().CreateTable(ctx, "t", client.TableSpec{}))
		must(t, c.Admin().CreateTable(ctx, "other", client.TableSpec{}))
		splitOther := func(key string) error {
			master := wire.NewAdminClient(c.Conn(c.Address, ""))
			return errOf(master.Split(ctx, &wire.KeyRequest{RequestId: key, Table: "other", Key: []byte(key)}))
		}
		must(t, splitOther("g")) // Connections have goroutines, so most are made before those are counted.
		route, err := c.Table("t").Locate(ctx, "")
		must(t, err)
		syncNanos.Store(int64(syncTime))
		load := &crowd{rows: wire.NewRowsClient(c.Conn(route.Server, "")), target: targetOf(route)}
		calm := load.offer(ctx, capacity/4, 1)
		idle, ownIdle := runtime.NumGoroutine(), ownGoroutines()

		split := make(chan error, 1)
		go func() {
			time.Sleep(time.Second)
			split <- splitOther("m")
		}()
		storm := load.offer(ctx, 10*capacity, seconds)
		must(t, <-split)
		t.Logf("served %d of %d; at most %d waited, and %d goroutines ran beside the usual %d",
			storm.served, 10*capacity*seconds, storm.maxWaiting, storm.maxGoroutines-idle, idle)
		// All of capacity would need each freed place to be taken before the next sync begins. That waits
		// 10 ms, in which four writes come; the other places are taken during it, and are held for two syncs.
		// So a batch of b is followed by one of (8 - b) + 4, which settles at six in 210 ms: 71% of capacity,
		// less a batch or so at the start.
		if most := capacity * seconds; storm.served < most*2/3 || storm.served > most+admitted {
			t.Errorf("it served %d, and has capacity for %d", storm.served, most)
		}
		// A lapsed lease or a lost region would show as some other error.
		for _, err := range storm.refusals {
			if wantRefusal(t, err, "its limit of 8 requests in flight"); t.Failed() {
				break
			}
		}
		if storm.maxWaiting > admitted+2 || storm.maxGoroutines > idle+8*admitted {
			t.Errorf("%d callers waited at once, and goroutines rose from %d to %d", storm.maxWaiting, idle, storm.maxGoroutines)
		}
		if daughter, err := c.Table("other").Locate(ctx, "m"); err != nil || daughter.Start != "m" {
			t.Errorf("the master's split did not end during the storm: %v, %v", daughter, err)
		}

		after := load.offer(ctx, capacity/4, 1)
		if len(calm.refusals)+len(after.refusals) > 0 {
			t.Errorf("a quarter of its capacity is refused: before, %v; after, %v", calm.refusals, after.refusals)
		}
		synctest.Wait()
		if now := ownGoroutines(); now > ownIdle {
			t.Errorf("there were %d goroutines, and %d are left", ownIdle, now)
		}
		var stored []string
		for row, err := range c.Table("t").Scan(ctx, region.Range{}) {
			must(t, err)
			stored = append(stored, row.Key)
		}
		if slices.Sort(load.written); !slices.Equal(stored, load.written) {
			t.Errorf("%d writes were acknowledged, and %d rows are there", len(load.written), len(stored))
		}
	})
}

func TestTheMasterRefusesAServerPastItsLimit(t *testing.T) {
	skipUnlessSlow(t)
	synctest.Test(t, func(t *testing.T) {
		c, _ := onSlowDisk(t, admit.Limits{})
		master := wire.NewMembershipClient(c.Conn(c.Address, ""))
		var err error
		joined := 0
		for ; err == nil && joined <= 4096; joined++ {
			_, err = master.Join(t.Context(), &wire.JoinRequest{Server: fmt.Sprint(joined), Group: "g", SessionTimeoutMillis: 60_000})
		}
		if wantRefusal(t, err, "its limit of 4096 servers"); joined != 4096 {
			t.Errorf("server %d was the first to be refused", joined+1)
		}
	})
}

func TestTheMasterRefusesAJobPastItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, syncNanos := onSlowDisk(t, admit.Limits{})
		must(t, c.Admin().CreateTable(t.Context(), "t", client.TableSpec{}))
		master := wire.NewAdminClient(c.Conn(c.Address, ""))
		syncNanos.Store(int64(time.Second))
		defer time.Sleep(2 * time.Second)
		defer syncNanos.Store(0)
		const asked = 512 + 1
		answers := make(chan error, asked)
		for n := range asked {
			go func() {
				answers <- errOf(master.Split(t.Context(), &wire.KeyRequest{RequestId: fmt.Sprint(n), Table: "t", Key: []byte("m")}))
			}()
		}
		wantRefusal(t, <-answers, "its limit of 512 jobs")
	})
}
