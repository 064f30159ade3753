package main

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/object/objecttest"
)

// placeOne places an order with a provider that refuses so many requests. It returns a way to see their keys.
func placeOne(t *testing.T, refusals int) (_ *objecttest.Fake, seen func() []string) {
	var mu sync.Mutex
	var keys []string
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if keys = append(keys, r.Header.Get("Idempotency-Key")); len(keys) <= refusals {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(provider.Close)
	fake := objecttest.New(t, handlers...)
	if _, err := Place.Call(t.Context(), fake.Client(), "o1", Order{ChargeURL: provider.URL}); err != nil {
		t.Fatal(err)
	}
	return fake, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(keys)
	}
}

func expect(t *testing.T, fake *objecttest.Fake, want Status, pending int) {
	t.Helper()
	if got, err := State.Call(t.Context(), fake.Client(), "o1", struct{}{}); got != want || len(fake.Pending()) != pending {
		t.Fatalf("the order is %q, %v, with %+v pending", got, err, fake.Pending())
	}
}

func TestAnOrderIsChargedUnderOneKeyUntilItIsPaid(t *testing.T) {
	fake, seen := placeOne(t, 3)
	fake.Disrupt(1)
	fake.Advance(time.Minute)
	expect(t, fake, Paid, 0)
	if keys := seen(); len(keys) < 4 || keys[0] == "" || len(slices.Compact(seen())) != 1 {
		t.Errorf("the provider saw %q", keys)
	}
}

func TestAnOrderThatIsNotPaidInThreeDaysExpires(t *testing.T) {
	fake, _ := placeOne(t, 1_000_000)
	fake.Advance(patience - time.Second)
	expect(t, fake, Placed, 2)
	fake.Advance(time.Second)
	expect(t, fake, Expired, 0)
}
