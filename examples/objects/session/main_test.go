package main

import (
	"errors"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/object/objecttest"
	"github.com/rootmeta/rootmeta/region"
)

func TestASessionEndsThatLongAfterItsLastTouch(t *testing.T) {
	fake := objecttest.New(t, handlers...)
	ctx, c := t.Context(), fake.Client()
	for range 3 {
		if _, err := Touch.Call(ctx, c, "s1", Lifetime{TTLMillis: 60_000}); err != nil {
			t.Fatal(err)
		}
		fake.Advance(59 * time.Second)
	}
	if s, err := Get.Call(ctx, c, "s1", struct{}{}); err != nil || fake.Now().Sub(s.Began) != 177*time.Second {
		t.Fatalf("got %+v, %v", s, err)
	}
	fake.Advance(time.Second)
	if _, err := Get.Call(ctx, c, "s1", struct{}{}); !errors.Is(err, ErrNoSession) {
		t.Fatalf("got %v", err)
	}
	for reply, err := range Get.CallRange(ctx, c, region.Range{}, struct{}{}) {
		t.Errorf("%s is left: %v", reply.Key, err)
	}
}
