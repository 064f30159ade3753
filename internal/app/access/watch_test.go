package access

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestARevocationEndsAWatchThatWaits(t *testing.T) {
	const revokedAfter = time.Minute + 100*time.Millisecond
	for _, changeAfter := range []time.Duration{time.Hour, revokedAfter + 3*time.Second} {
		onBench(t, func(t *testing.T, b *bench) {
			began := time.Now()
			time.AfterFunc(revokedAfter, func() { b.with(func() { b.grants = nil }) })
			request := &wire.WatchRequest{Target: &wire.Target{Table: "t", Key: []byte("k")}}
			news, err := b.check(t.Context(), b.token, wire.Watches_Poll_FullMethodName, request, func(ctx context.Context, _ any) (any, error) {
				select {
				case <-time.After(changeAfter):
					return &wire.WatchResponse{Response: &wire.CallResponse{}}, nil
				case <-ctx.Done():
					return nil, ctx.Err()
				}
			})
			if late := time.Since(began) - revokedAfter; !errors.Is(err, region.ErrDenied) || late < 0 || late > 4*time.Second {
				t.Errorf("%v after the revocation, the poll got %v, %v", late, news, err)
			}
		})
	}
}
