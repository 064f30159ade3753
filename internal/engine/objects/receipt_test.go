package objects

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

func (b *bench) named(key, argument, name string) *wire.CallRequest {
	request := b.request(key, argument)
	request.IdempotencyKey = []byte(name)
	return request
}

// stored returns the bytes of the files under dir, and how many of those files hold some text.
func (b *bench) stored(dir, text string) (size, holding int) {
	names, err := b.files.List(b.t.Context(), dir)
	storetest.Must(b.t, err)
	for _, name := range names {
		if strings.HasSuffix(name, "/") {
			moreSize, more := b.stored(dir+name, text)
			size, holding = size+moreSize, holding+more
			continue
		}
		data, err := b.files.Get(b.t.Context(), dir+name)
		storetest.Must(b.t, err)
		if size += len(data); bytes.Contains(data, []byte(text)) {
			holding++
		}
	}
	return size, holding
}

func TestOnlyADecisionUsesUpAnIdempotencyKey(t *testing.T) {
	returning := func(err error) func() error { return func() error { return err } }
	for name, c := range map[string]struct {
		fail    func() error
		decides bool
	}{
		"a code":                {returning(&object.Error{Code: "overdrawn"}), true},
		"a conflict":            {returning(region.Errorf(region.ErrConflict, "taken")), true},
		"an outage":             {returning(region.Errorf(region.ErrUnavailable, "down")), false},
		"an outage with a code": {returning(&object.Error{Code: "down", Kind: region.ErrUnavailable}), false},
		"a bare error":          {returning(errors.New("connection refused")), false},
		"a panic":               {func() error { panic("oops") }, false},
		"a timeout":             {func() error { time.Sleep(11 * time.Second); return nil }, false},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, b *bench) {
				b.onDo = func(context.Context, *object.Object, string) error { return c.fail() }
				first := b.named("k", "x", "once")
				refusal := b.send(t.Context(), first)
				time.Sleep(2 * time.Second)
				synctest.Wait()
				b.onDo = nil
				if delayed := b.send(t.Context(), first); delayed != refusal || b.peek("k") != "" {
					t.Fatalf("an attempt got %q, and a delayed one %q", refusal, delayed)
				}
				want := "x"
				if c.decides {
					want = refusal
				}
				for range 2 {
					if got := b.send(t.Context(), b.named("k", "x", "once")); got != want {
						t.Errorf("a repeat got %q, want %q", got, want)
					}
				}
			})
		})
	}
}

func TestAPanicsTextGoesOnlyToTheLog(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		b.onDo = func(context.Context, *object.Object, string) error { panic("password=hunter2") }
		told := b.call("k", "x")
		id := told[strings.LastIndexByte(told, ' ')+1:]
		if log := b.log.String(); strings.Contains(told, "hunter2") || !strings.Contains(log, "id="+id) || !strings.Contains(log, "hunter2") {
			t.Errorf("the caller got %q, and the log %q", told, log)
		}
	})
}

func clearOn(word string) func(context.Context, *object.Object, string) error {
	return func(_ context.Context, o *object.Object, argument string) error {
		if argument == word {
			o.Clear()
		}
		return nil
	}
}

func TestAClearingErasesEarlierRepliesAtOnceAndFromTheStoreInTime(t *testing.T) {
	const erased = "unknown_outcome: the call was carried out, but .*erased.*"
	simulate(t, func(t *testing.T, b *bench) {
		b.onDo = clearOn("clear")
		b.call("neighbour", "stays")
		b.call("k", "Kim Example")
		for i := range 2500 { // more than a purge rewrites at once
			b.send(t.Context(), b.named("k", "", strconv.Itoa(i)))
		}
		// The clearing and the calls around it are on their way to the journal together.
		b.tapWrites(slowly(nil))
		before, clearing, after := b.request("k", ""), b.request("k", "clear"), b.named("k", "new", "after")
		var results []<-chan string
		for _, request := range []*wire.CallRequest{before, clearing, after} {
			results = append(results, later(func() string { return b.send(t.Context(), request) }))
		}
		for i, want := range []string{"Kim Example", "", "new"} {
			b.expect(<-results[i], want)
		}
		b.onWrite.Store(nil)
		repeats := func() {
			b.expect(b.send(t.Context(), b.named("k", "", "999")), erased)
			b.expect(b.send(t.Context(), b.named("k", "new", "after")), "new")
			b.expect(b.peek("k"), "new")
		}
		repeats()
		b.expect(b.send(t.Context(), before), erased)
		b.expect(b.send(t.Context(), clearing), "")
		page, err := b.server.RowsService().Scan(t.Context(), &wire.ScanRequest{Target: rpc.Target(b.route, ""), Show: wire.ScanRequest_SHOW_STORED})
		storetest.Must(t, err)
		if saved, _ := proto.Marshal(page); len(page.GetRows()) < 5000 || bytes.Contains(saved, []byte("Kim")) {
			t.Errorf("a savepoint would have the name, or too few rows: %d", len(page.GetRows()))
		}
		if _, holding := b.stored("", "Kim Example"); holding == 0 {
			t.Fatal("the name cannot be seen in the store even now")
		}
		b.reopen()
		time.Sleep(76 * time.Minute)
		if _, holding := b.stored("", "Kim Example"); holding > 0 {
			t.Errorf("%d files still hold the name", holding)
		}
		repeats()
		b.expect(b.peek("neighbour"), "stays")
	})
}

func TestASuccessorGivesUpWhatItSharesWithItsSibling(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		b.call("a", "stays")
		b.call("z", "Kim Example")
		parent := b.route
		storetest.Must(t, b.owner.Close(t.Context(), parent, member.Retiring))
		b.route.ID, b.route.End, b.route.Epoch = 2, "m", 2
		storetest.Must(t, b.owner.Open(t.Context(), b.route, parent.Region))
		borrows := func() bool {
			basis, err := b.server.Basis(t.Context(), b.route, false)
			storetest.Must(t, err)
			defer basis.Release()
			return basis.Borrows(b.route.Hash())
		}
		if time.Sleep(time.Second); !borrows() {
			t.Fatal("the split has copied rows")
		}
		b.reopen()
		time.Sleep(77 * time.Minute)
		if _, holding := b.stored("shards/"+b.route.UID+"/"+b.route.Hash()+"/", "Kim"); borrows() || holding > 0 || b.flags() > 0 {
			t.Errorf("it borrows: %v; %d files hold its sibling's object, and %d flags are left", borrows(), holding, b.flags())
		}
		b.expect(b.peek("a"), "stays")
	})
}

func TestAQuietRegionGivesBackTheRoomOfOldReplies(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		b.call("k", strings.Repeat("x", 60_000))
		for range 700 {
			b.call("k", "")
			time.Sleep(time.Millisecond)
		}
		time.Sleep(2 * time.Minute)
		if size, _ := b.stored("", ""); size > 16<<20 {
			t.Errorf("42 MB of replies have left %d MiB", size>>20)
		}
	})
}

func TestAJumpOfTheClockShortensNoReceiptsDay(t *testing.T) {
	const day = 24 * time.Hour
	truth := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct{ from, lasts, by time.Duration }{
		"ahead for a moment":      {time.Hour, 11 * time.Second, 2 * day},
		"ahead from the start":    {0, 5 * time.Minute, 2 * day},
		"behind for a moment":     {time.Hour, 11 * time.Second, -2 * day},
		"behind for several days": {time.Hour, 3 * day, -2 * day},
		"ahead for good":          {time.Hour, 100 * day, 2 * day},
	} {
		wall := func(uptime time.Duration) time.Time {
			if c.from <= uptime && uptime < c.from+c.lasts {
				uptime += c.by
			}
			return truth.Add(uptime)
		}
		clock := &clock{origin: wall(0), seeming: wall(0)}
		// A receipt is written at each step, and the first just before the process starts.
		const step = 10 * time.Second
		expiries, expired := []time.Time{truth.Add(day)}, 0
		for uptime := time.Duration(0); uptime < 8*day; uptime += step {
			earliest, latest := clock.at(wall(uptime), uptime)
			for ; expired < len(expiries) && !expiries[expired].After(earliest); expired++ {
				if age := uptime - time.Duration(expired-1)*step; age < day {
					t.Fatalf("%s: a receipt has expired after %v", name, age)
				}
			}
			expiries = append(expiries, latest.Add(day))
		}
		if kept := time.Duration(len(expiries)-expired) * step; kept > day+time.Minute {
			t.Errorf("%s: receipts are still kept for %v", name, kept)
		}
	}
}

func TestAYoungProcessLetsNoReceiptExpire(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		b.expect(b.send(t.Context(), b.named("k", "a", "once")), "a")
		time.Sleep(25*time.Hour - time.Minute)
		b.server.clock.mu.Lock()
		b.server.clock.began = time.Now()
		b.server.clock.origin, b.server.clock.seeming = time.Now(), time.Now()
		b.server.clock.mu.Unlock()
		time.Sleep(5 * time.Minute)
		b.expect(b.send(t.Context(), b.named("k", "a", "once")), "a")
		time.Sleep(2 * trustedAfter)
		b.expect(b.send(t.Context(), b.named("k", "a", "once")), "aa")
	})
}
