package objects

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

func TestAMendThatIsRepeatedActsOnceAndSucceeds(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		b.onDo = func(_ context.Context, o *object.Object, _ string) error {
			do.Send(o, o.Key(), "later", object.After(time.Hour))
			return nil
		}
		b.send(t.Context(), b.request("k", "a"))
		numbers := func() (all []uint64) {
			page, err := b.server.RowsService().Scan(t.Context(), &wire.ScanRequest{Target: rpc.Target(b.route, ""), Show: wire.ScanRequest_SHOW_MESSAGES})
			storetest.Must(t, err)
			for _, row := range page.GetRows() {
				m, err := method.DecodeRow(row)
				storetest.Must(t, err)
				all = append(all, m.Number)
			}
			return all
		}
		mend := func(request *wire.MendRequest) error {
			request.Target = rpc.Target(b.route, "k")
			response, err := b.server.ObjectsService().Mend(t.Context(), request)
			storetest.Must(t, err)
			return rpc.Error(response.GetError())
		}
		retry := &wire.MendRequest{RequestId: rpc.NewRequestID(), Action: &wire.MendRequest_Retry{Retry: &wire.MendRequest_Posted{Id: numbers()[0]}}}
		storetest.Must(t, mend(retry))
		renumbered := numbers()[0]
		b.reopen()
		storetest.Must(t, mend(retry))
		if now := numbers(); len(now) != 1 || now[0] != renumbered {
			t.Errorf("after the repeat the object has %v, want just %d", now, renumbered)
		}
		if retry.RequestId = rpc.NewRequestID(); !errors.Is(mend(retry), region.ErrNoRow) {
			t.Error("another request found the message under its old number")
		}
		discard := &wire.MendRequest{RequestId: rpc.NewRequestID(), Action: &wire.MendRequest_Discard{Discard: &wire.MendRequest_Posted{Id: renumbered}}}
		storetest.Must(t, mend(discard))
		storetest.Must(t, mend(discard))
		if now := numbers(); len(now) > 0 {
			t.Errorf("after the discard the object has %v", now)
		}
	})
}
