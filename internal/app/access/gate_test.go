package access

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A bench is a gate on a catalog that has one user.
type bench struct {
	*Gate
	t     *testing.T
	token string

	mu     sync.Mutex
	grants []catalog.Grant
	down   bool
	delay  time.Duration
	reads  int
}

var readAll = []catalog.Grant{{Right: catalog.Read, Scope: catalog.Everything}}

func onBench(t *testing.T, test func(*testing.T, *bench)) {
	synctest.Test(t, func(t *testing.T) {
		b := &bench{t: t, token: catalog.NewToken("billing"), grants: readAll}
		b.Gate = NewGate(rpc.FixedTokens("secret"), admit.Limits{}, b.read)
		defer b.Close()
		test(t, b)
	})
}

func (b *bench) read(ctx context.Context, key string) (map[string]string, uint64, error) {
	b.mu.Lock()
	b.reads++
	down, delay, user := b.down, b.delay, catalog.User{TokenHash: catalog.HashToken(b.token), Grants: b.grants}
	b.mu.Unlock()
	if down {
		<-ctx.Done()
		return nil, 0, ctx.Err()
	}
	if time.Sleep(delay); key != catalog.UserKey("billing") {
		return nil, 0, region.ErrNoRow
	}
	return user.Columns(), 1, nil
}

func (b *bench) with(change func()) {
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
}

func (b *bench) call(token, method string) error {
	_, err := b.check(b.t.Context(), token, method, &wire.StatusRequest{}, func(context.Context, any) (any, error) { return nil, nil })
	return err
}

func (b *bench) want(token string, kind error) {
	b.t.Helper()
	if err := b.call(token, wire.Gateway_Status_FullMethodName); !errors.Is(err, kind) {
		b.t.Fatalf("got %v, want %v", err, kind)
	}
}

func TestAMethodThatIsNotListedIsRefusedEvenToTheSecret(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		if err := b.call("secret", "/rootmeta.v1.Admin/New"); !errors.Is(err, region.ErrDenied) {
			t.Errorf("got %v", err)
		}
	})
}

func TestTheSecretNeedsNoCatalog(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		b.down = true
		b.want("secret", nil)
		b.want("secret?", region.ErrDenied)
		if b.reads != 0 {
			t.Errorf("%d reads", b.reads)
		}
		b.want(b.token, region.ErrUnavailable)
	})
}

func TestARevocationHoldsWithinTwoSecondsAndAGrantAtOnce(t *testing.T) {
	onBench(t, func(_ *testing.T, b *bench) {
		b.want(b.token, nil)
		b.with(func() { b.grants = nil })
		time.Sleep(2*time.Second + time.Millisecond)
		b.want(b.token, region.ErrDenied)
		b.with(func() { b.grants = readAll })
		time.Sleep(time.Millisecond)
		b.want(b.token, nil)
	})
}

func TestABusyUserCostsOneReadASecond(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		for range 1000 {
			b.want(b.token, nil)
			time.Sleep(10 * time.Millisecond)
		}
		if b.with(func() {}); b.reads != 10 {
			t.Errorf("%d reads in ten seconds", b.reads)
		}
	})
}

func TestASlowCatalogStillAdmits(t *testing.T) {
	onBench(t, func(_ *testing.T, b *bench) {
		b.delay = rightsPolicy(1).StaleAfter + time.Second
		b.want(b.token, nil)
	})
}

func TestARevocationHoldsThoughTheCatalogThenStalls(t *testing.T) {
	onBench(t, func(_ *testing.T, b *bench) {
		b.want(b.token, nil)
		b.with(func() { b.grants, b.down = nil, true })
		time.Sleep(2 * time.Second)
		b.want(b.token, region.ErrUnavailable)
		b.with(func() { b.down = false })
		b.want(b.token, region.ErrDenied)
	})
}

func TestALeaseOutlivesTheCatalogByAMinute(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		b.grants = []catalog.Grant{{Right: catalog.Serve, Scope: "docs"}}
		renew := func() error {
			_, err := b.check(t.Context(), b.token, wire.Gateway_Lease_FullMethodName, &wire.Incarnation{Group: "docs"}, onlyAsking)
			return err
		}
		const every = 250 * time.Millisecond
		for began, slept := time.Now(), time.Duration(0); slept < membersPolicy().LastResort; slept += every {
			if err := renew(); err != nil || time.Since(began) > slept {
				t.Fatalf("after %v: %v, having waited %v for the catalog", slept, err, time.Since(began)-slept)
			}
			b.with(func() { b.down = true })
			time.Sleep(every)
		}
		if err := renew(); !errors.Is(err, region.ErrUnavailable) {
			t.Errorf("got %v", err)
		}
	})
}

func TestBadTokensNeitherFloodTheCatalogNorDisplaceUsers(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		b.want(b.token, nil)
		for i := range 5000 {
			for _, name := range []string{"billing", "u" + strconv.Itoa(i)} {
				if b.call(catalog.NewToken(name), wire.Gateway_Status_FullMethodName) == nil {
					t.Fatal("a bad token was admitted")
				}
			}
			b.want(b.token, nil)
			time.Sleep(200 * time.Microsecond)
		}
		if b.with(func() {}); b.reads > 2*readsPerSecond+2 || b.accounts.Len() != 1 {
			t.Errorf("a second of bad tokens made %d reads, and left %d accounts", b.reads, b.accounts.Len())
		}
	})
}

func TestViewsThatTouchCoverARangeTogether(t *testing.T) {
	r := reach{ranges: []region.Range{{Start: "b", End: "d"}, {Start: "c", End: "f"}, {Start: "f", End: "h"}, {Start: "m"}}}
	for keys, want := range map[region.Range]bool{
		{Start: "b", End: "h"}: true, {Start: "n"}: true, {Start: "b", End: "h\x00"}: false, {End: "c"}: false, {Start: "g"}: false, {}: false,
	} {
		if r.covers(keys) != want {
			t.Errorf("covers(%q) is %v", keys, !want)
		}
	}
}
