package main

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/object/objecttest"
)

func open(t *testing.T, balances map[string]int64) *objecttest.Fake {
	fake := objecttest.New(t, handlers...)
	for key, amount := range balances {
		if _, err := Deposit.Call(t.Context(), fake.Client(), key, amount); err != nil {
			t.Fatal(err)
		}
	}
	return fake
}

func expect(t *testing.T, fake *objecttest.Fake, balances map[string]int64) {
	t.Helper()
	for key, want := range balances {
		if got, err := Balance.Call(t.Context(), fake.Client(), key, struct{}{}); got != want || err != nil {
			t.Errorf("%s has %d, %v; want %d", key, got, err, want)
		}
	}
}

func TestEachTransferIsCreditedOnceThroughFaults(t *testing.T) {
	keys, want := []string{"ann", "bob", "cat"}, map[string]int64{"ann": 5000, "bob": 5000, "cat": 5000}
	fake, random := open(t, want), rand.New(rand.NewPCG(1, 2))
	fake.Disrupt(1)
	for range 400 {
		from, order := keys[random.IntN(3)], Order{To: keys[random.IntN(3)], Amount: 1 + random.Int64N(9), AfterMillis: random.Int64N(2) * 5000}
		if _, err := Transfer.Call(t.Context(), fake.Client(), from, order); err != nil {
			t.Fatal(err)
		}
		want[from] -= order.Amount
		want[order.To] += order.Amount
		fake.Advance(100 * time.Millisecond)
	}
	fake.Advance(time.Minute)
	expect(t, fake, want)
}

func TestATransferThatIsRefusedMovesNothing(t *testing.T) {
	fake := open(t, map[string]int64{"ann": 10})
	for order, want := range map[Order]error{
		{To: "bob", Amount: 11}:                            ErrOverdrawn,
		{To: "bob", Amount: -1}:                            ErrAmount,
		{To: "bob", Amount: 1, AfterMillis: math.MaxInt64}: ErrDelay,
	} {
		if _, err := Transfer.Call(t.Context(), fake.Client(), "ann", order); !errors.Is(err, want) {
			t.Errorf("%+v: got %v", order, err)
		}
	}
	fake.Advance(time.Hour)
	expect(t, fake, map[string]int64{"ann": 10, "bob": 0})
}

func TestWhatAnAccountCannotHoldGoesBack(t *testing.T) {
	fake := open(t, map[string]int64{"ann": 10, "bob": math.MaxInt64})
	if _, err := Transfer.Call(t.Context(), fake.Client(), "ann", Order{To: "bob", Amount: 3, AfterMillis: 1000}); err != nil {
		t.Fatal(err)
	}
	fake.Advance(999 * time.Millisecond)
	expect(t, fake, map[string]int64{"ann": 7})
	fake.Advance(time.Millisecond)
	expect(t, fake, map[string]int64{"ann": 10, "bob": math.MaxInt64})
}
