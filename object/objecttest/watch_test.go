package objecttest_test

import (
	"context"
	"errors"
	"iter"
	"testing"
	"testing/synctest"

	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/object/objecttest"
	"github.com/rootmeta/rootmeta/region"
)

func TestAWatchYieldsEachChangeAndTheQuerysOwnErrors(t *testing.T) {
	set, get := object.NewMethod[int, int]("t", "set"), object.NewQuery[struct{}, int]("t", "get")
	errUnset := &object.Error{Code: "unset", Message: "it has no value"}
	synctest.Test(t, func(t *testing.T) {
		c := objecttest.New(t,
			set.Handle(func(_ context.Context, o *object.Object, n int) (int, error) {
				object.Value[int](o, "n").Set(n)
				return n, nil
			}),
			get.Handle(func(_ context.Context, o *object.Object, _ struct{}) (int, error) {
				if n, ok := object.Value[int](o, "n").Lookup(); ok {
					return n, nil
				}
				return 0, errUnset
			})).Client()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		next, stop := iter.Pull2(get.Watch(ctx, c, "k", struct{}{}))
		defer stop()
		expect := func(want int, wantErr error) {
			t.Helper()
			if got, err, _ := next(); got != want || !errors.Is(err, wantErr) {
				t.Fatalf("got %d, %v; want %d, %v", got, err, want, wantErr)
			}
		}
		expect(0, errUnset)
		go func() {
			for _, n := range []int{1, 1, 2} {
				synctest.Wait()
				_, _ = set.Call(ctx, c, "k", n) // The watch would show a failure.
			}
		}()
		expect(1, nil)
		expect(2, nil)
		cancel()
		expect(0, context.Canceled)
		for _, err := range set.Watch(t.Context(), c, "k", 3) {
			if !errors.Is(err, region.ErrInvalid) {
				t.Fatalf("a watch of a method that writes: %v", err)
			}
		}
	})
}
