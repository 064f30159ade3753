package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

func (b *bench) mend(key string, request *wire.MendRequest) (*wire.MendResponse, error) {
	if request.Target = rpc.Target(b.route, key); request.RequestId == nil {
		request.RequestId = rpc.NewRequestID()
	}
	response, err := b.server.ObjectsService().Mend(b.t.Context(), request)
	return response, cmp.Or(err, rpc.Error(response.GetError()))
}

func TestARevertPutsBackTheEntriesAndTheAlarmOnce(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		var rung atomic.Int32
		b.onAlarm = func(context.Context, *object.Object) error { rung.Add(1); return nil }
		b.onDo = func(_ context.Context, o *object.Object, argument string) error {
			if argument == "slow" {
				o.SetAlarm(o.Now().Add(time.Minute))
				time.Sleep(time.Second)
			}
			return nil
		}
		saved := &wire.MendRequest_Saved{
			Uid: "another", Entries: []*wire.MendRequest_Entry{{Entry: []byte("text"), Value: []byte(`"saved"`)}},
			Alarm: new(time.Now().Add(time.Hour).UnixMicro()),
		}
		revert := &wire.MendRequest{Action: &wire.MendRequest_Revert{Revert: saved}}
		if _, err := b.mend("k", revert); !errors.Is(err, region.ErrInvalid) {
			t.Fatalf("a revert of another table has returned %v", err)
		}
		saved.Uid = b.route.UID
		running := later(func() string { return b.call("k", "slow") })
		_, err := b.mend("k", revert)
		storetest.Must(t, err)
		b.expect(<-running, "slow")
		b.expect(b.call("k", "+"), `saved\+`)
		_, err = b.mend("k", revert)
		storetest.Must(t, err)
		b.expect(b.peek("k"), `saved\+`)

		b.call("later", "slow")
		_, err = b.mend("later", &wire.MendRequest{Action: &wire.MendRequest_Revert{Revert: &wire.MendRequest_Saved{Uid: b.route.UID}}})
		storetest.Must(t, err)
		b.expect(b.peek("later"), "")
		for want := range int32(2) {
			if time.Sleep(40 * time.Minute); rung.Load() != want {
				t.Fatalf("%d alarms have rung, want %d", rung.Load(), want)
			}
		}
	})
}

func TestAParkedObjectIsShownMendedAndResumed(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		b.onDo = func(ctx context.Context, _ *object.Object, argument string) error {
			if argument == "fatal" {
				<-ctx.Done()
			}
			return ctx.Err()
		}
		request := b.request("bad", "fatal")
		request.Unanswered = true
		later(func() string { return b.send(t.Context(), request) })
		time.Sleep(time.Second)
		b.failOver()
		expectParked := func(request *wire.MendRequest, want int) {
			t.Helper()
			if response, err := b.mend("bad", request); err != nil || len(response.GetParked()) != want {
				t.Fatalf("got %v, %v; want %d parked", response, err, want)
			}
		}
		show := &wire.MendRequest{Action: &wire.MendRequest_Show{Show: &wire.MendRequest_Whole{}}}
		expectParked(show, 1)
		expectParked(&wire.MendRequest{Action: &wire.MendRequest_Set{Set: &wire.MendRequest_Entry{Entry: []byte("text"), Value: []byte(`"ok"`)}}}, 0)
		b.expect(b.call("bad", "!"), ".*it is parked.*")
		expectParked(&wire.MendRequest{Action: &wire.MendRequest_Resume{Resume: &wire.MendRequest_Whole{}}}, 1)
		expectParked(show, 0)
		b.failOver()
		b.expect(b.call("bad", "!"), "ok!")
	})
}

func TestAnOperatorClearsAnObjectThatIsTooLargeForOneCall(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		const calls, entries = 3, 900 // Their keys come to more than one call may write.
		b.onDo = func(_ context.Context, o *object.Object, argument string) error {
			for i := range entries {
				object.Value[int](o, fmt.Sprintf("%s%4000d", argument, i)).Set(i)
			}
			do.Send(o, o.Key(), "later", object.After(time.Hour))
			return nil
		}
		for i := range calls {
			b.expect(b.call("k", fmt.Sprint(i)), `\d+`)
		}
		_, err := b.mend("k", &wire.MendRequest{Action: &wire.MendRequest_Clear{Clear: &wire.MendRequest_Whole{}}})
		storetest.Must(t, err)
		for _, show := range []wire.ScanRequest_Show{wire.ScanRequest_SHOW_ENTRIES, wire.ScanRequest_SHOW_MESSAGES} {
			page, err := b.server.RowsService().Scan(t.Context(), &wire.ScanRequest{Target: rpc.Target(b.route, ""), Show: show})
			if err != nil || len(page.GetRows()) > 0 {
				t.Errorf("%v: %d rows are left, %v", show, len(page.GetRows()), err)
			}
		}
	})
}
