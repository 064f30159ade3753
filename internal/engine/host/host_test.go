package host_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/engine/host"
	"github.com/rootmeta/rootmeta/internal/engine/host/hosttest"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A rig is a host with one open region, on a store whose calls a test can delay or fail.
type rig struct {
	*testing.T
	*host.Host
	owner   *hosttest.Owner
	route   region.Route
	onStore atomic.Pointer[func(store.Call) error]
}

const memoryBytes = 10 << 10

func onRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, owner: &hosttest.Owner{}, route: region.Route{Region: region.Region{Table: "t", UID: "u", ID: 1}, StartCode: 1, Epoch: 1}}
		files := store.NewMemory().View(func(call store.Call) error {
			if hook := r.onStore.Load(); hook != nil && !call.Done {
				return (*hook)(call)
			}
			return nil
		})
		var err error
		r.Host, err = host.New(host.Config{Store: files, Owner: r.owner, MemoryBytes: memoryBytes})
		storetest.Must(t, err)
		defer func() { storetest.Must(t, r.Stop()) }()
		r.owner.Handler = r.Host
		storetest.Must(t, r.owner.Open(t.Context(), r.route))
		test(r)
	})
}

func (r *rig) hosted() *host.Region {
	hosted, err := r.ForWriting(r.route)
	storetest.Must(r.T, err)
	return hosted
}

func (r *rig) put(key string, bytes int) {
	var batch rows.Batch
	batch.Replace(key, rows.Column{Name: "v", Value: strings.Repeat("x", bytes)})
	entry, err := rows.EditEntry("t", &wire.Mark{}, &batch)
	storetest.Must(r.T, err)
	a, err := r.hosted().Activate(r.Context())
	storetest.Must(r.T, err)
	data, err := a.State.Encode(entry, rows.Blank())
	storetest.Must(r.T, err)
	_, err = r.hosted().Append(r.Context(), entry.Op, data)
	storetest.Must(r.T, err)
}

func TestARecoveryOutlastsACallerWhoGivesUp(t *testing.T) {
	onRig(t, func(r *rig) {
		var claims atomic.Int64
		r.onStore.Store(new(func(call store.Call) error {
			if strings.Contains(call.Name, "/claim.") && call.Op == "create-unsynced" {
				claims.Add(1)
				time.Sleep(5 * time.Second)
			}
			return nil
		}))
		impatient, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		began := time.Now()
		if _, err := r.hosted().Activate(impatient); !errors.Is(err, region.ErrUnavailable) || time.Since(began) != time.Second {
			r.Errorf("the first caller got %v after %v", err, time.Since(began))
		}
		if _, err := r.hosted().Activate(r.Context()); err != nil || time.Since(began) != 5*time.Second || claims.Load() != 1 {
			r.Errorf("the second got %v after %v and %d claims", err, time.Since(began), claims.Load())
		}
	})
}

func TestAFailedRecoveryIsNotTriedAgainForEachRequest(t *testing.T) {
	onRig(t, func(r *rig) {
		r.onStore.Store(new(func(store.Call) error { return errors.New("out of order") }))
		_, first := r.hosted().Activate(r.Context())
		r.onStore.Store(nil)
		if _, soon := r.hosted().Activate(r.Context()); !errors.Is(first, region.ErrUnavailable) || !errors.Is(soon, first) {
			r.Errorf("got %v, and then %v", first, soon)
		}
		time.Sleep(100 * time.Millisecond)
		r.put("a", 1)
	})
}

func TestACloseWaitsForACallAndACallWithoutALeaseIsInDoubt(t *testing.T) {
	onRig(t, func(r *rig) {
		target := rpc.Target(r.route, "a")
		call, err := r.Enter(r.Context(), target)
		storetest.Must(r.T, err)
		closed := make(chan error, 1)
		go func() { closed <- r.owner.Close(r.Context(), r.route, member.Moving) }()
		time.Sleep(time.Minute)
		if _, err := r.Enter(r.Context(), target); len(closed) > 0 || !errors.Is(err, region.ErrStaleRoute) {
			r.Errorf("the close has ended: %v; a new call got %v", len(closed) > 0, err)
		}
		r.owner.Lapsed.Store(true)
		if err := call.Leave(r.Context(), nil); !errors.Is(err, region.ErrUnknownOutcome) {
			r.Errorf("the call ended with %v", err)
		}
		storetest.Must(r.T, <-closed)
	})
}

func TestAWriteWaitsForMemoryForHalfASecondOrUntilItIsCanceled(t *testing.T) {
	onRig(t, func(r *rig) {
		r.onStore.Store(new(func(call store.Call) error {
			if strings.Contains(call.Name, "/chunk.") {
				return errors.New("no space left")
			}
			return nil
		}))
		r.put("a", 3*memoryBytes)
		storetest.Must(r.T, r.AwaitMemory(r.Context(), "t"))
		r.put("b", 2*memoryBytes)
		storetest.Must(r.T, r.AwaitMemory(r.Context(), region.MetaTable))
		for timeout, want := range map[time.Duration]time.Duration{time.Minute: 500 * time.Millisecond, time.Millisecond: time.Millisecond} {
			ctx, cancel := context.WithTimeout(r.Context(), timeout)
			began := time.Now()
			if err := r.AwaitMemory(ctx, "t"); !errors.Is(err, region.ErrUnavailable) || time.Since(began) != want {
				r.Errorf("with %v to spare: %v after %v", timeout, err, time.Since(began))
			}
			cancel()
		}
		r.onStore.Store(nil)
		time.Sleep(2 * time.Second)
		if used := r.Usage().MemoryBytes; used > memoryBytes {
			r.Errorf("%d bytes still await a checkpoint", used)
		}
	})
}
