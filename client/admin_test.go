package client_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const adminTimeout = 10 * time.Second

// withScriptedMaster runs test on a fake clock, against a master that takes a second for each answer.
func withScriptedMaster(t *testing.T, answer func(request proto.Message) (proto.Message, error), test func(*testing.T, *client.Admin)) {
	t.Helper()
	network := func(ctx context.Context, _ string, request, reply any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, _ ...grpc.CallOption) error {
		if cluster, ok := reply.(*wire.ClusterResponse); ok {
			cluster.Master = "master:1"
			return nil
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
		m, err := answer(request.(proto.Message))
		if err == nil {
			proto.Merge(reply.(proto.Message), m)
		}
		return rpc.Portable(err)
	}
	synctest.Test(t, func(t *testing.T) {
		c, err := client.Dial(t.Context(), "node:1", client.WithTimeout(adminTimeout), client.WithDialOptions(grpc.WithUnaryInterceptor(network)))
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = c.Close() }()
		test(t, c.Admin())
	})
}

var errStandby = region.Errorf(region.ErrUnavailable, "this is a standby")

func TestAJobKeepsOneIDAndOutlastsTheTimeoutWhileItMoves(t *testing.T) {
	var ids []string
	withScriptedMaster(t, func(request proto.Message) (proto.Message, error) {
		ids = append(ids, request.(*wire.CreateTableRequest).GetRequestId())
		switch n := uint64(len(ids)); {
		case n%25 == 0:
			return nil, errStandby
		case n < 40: // Working, with nothing to count.
			return &wire.Job{}, nil
		default:
			return &wire.Job{Progress: n / 5, Total: 20, Waiting: "a slow server", Done: n > 100}, nil
		}
	}, func(t *testing.T, admin *client.Admin) {
		var last client.Progress
		err := admin.WithProgress(func(p client.Progress) { last = p }).CreateTable(t.Context(), "t", client.TableSpec{Regions: 20})
		if want := (client.Progress{Done: 19, Total: 20, Waiting: "a slow server"}); err != nil || last != want {
			t.Errorf("CreateTable = %v, after %+v", err, last)
		}
		if ids = slices.Compact(ids); len(ids) != 1 || ids[0] == "" {
			t.Errorf("the request ids were %q", ids)
		}
	})
}

func TestAJobThatTimesOutSaysWhyAndWhetherItMayStillHappen(t *testing.T) {
	for _, c := range []struct {
		name    string
		answers int // before the master goes away
		kind    error
		text    string
	}{
		{"no master", 0, region.ErrUnavailable, "this is a standby"},
		{"the master is lost", 1, region.ErrUnknownOutcome, "this is a standby"},
		{"held up", 100, region.ErrUnknownOutcome, "group docs has no servers"},
	} {
		withScriptedMaster(t, func(proto.Message) (proto.Message, error) {
			if c.answers--; c.answers < 0 {
				return nil, errStandby
			}
			return &wire.Job{Waiting: "group docs has no servers"}, nil
		}, func(t *testing.T, admin *client.Admin) {
			began := time.Now()
			_, err := admin.Split(t.Context(), "t", "m")
			if !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.text) || time.Since(began) > adminTimeout+time.Second {
				t.Errorf("%s: Split = %v after %v", c.name, err, time.Since(began))
			}
		})
	}
}

func TestAJobThatOutlastsItsCallerReportsTheWholeWait(t *testing.T) {
	var progress uint64
	withScriptedMaster(t, func(proto.Message) (proto.Message, error) {
		progress++
		return &wire.Job{Progress: progress, Waiting: "a slow server"}, nil
	}, func(t *testing.T, admin *client.Admin) {
		ctx, cancel := context.WithTimeout(t.Context(), 20500*time.Millisecond)
		defer cancel()
		_, err := admin.Split(ctx, "t", "m")
		if !errors.Is(err, region.ErrUnknownOutcome) || !errors.Is(err, context.DeadlineExceeded) ||
			!strings.Contains(err.Error(), "after 20.5s") || !strings.Contains(err.Error(), "a slow server") {
			t.Errorf("Split = %v", err)
		}
	})
}

func TestAdminRefusesBadNamesWithoutACall(t *testing.T) {
	withScriptedMaster(t, func(request proto.Message) (proto.Message, error) {
		t.Errorf("the master was sent %v", request)
		return &wire.Job{Done: true}, nil
	}, func(t *testing.T, admin *client.Admin) {
		ctx, long := t.Context(), strings.Repeat("k", region.MaxKeyBytes+1)
		_, moveErr := admin.Move(ctx, "t", "k", "\xff")
		_, inspectErr := admin.Inspect(ctx, "t", long)
		for i, err := range []error{
			moveErr, inspectErr, admin.DropTable(ctx, "a b"), admin.CreateDatabase(ctx, "a:b"),
			admin.CreateTable(ctx, "t", client.TableSpec{SplitKeys: []string{long}}), admin.CreateView(ctx, "v", "t", region.Range{End: long}),
		} {
			if !errors.Is(err, region.ErrInvalid) {
				t.Errorf("call %d = %v", i, err)
			}
		}
	})
}

func TestLoadsResumeByKeyWithinAView(t *testing.T) {
	withScriptedMaster(t, func(request proto.Message) (proto.Message, error) {
		m, ok := request.(*wire.StatsRequest)
		if !ok {
			return &wire.TableInfo{View: &wire.ViewInfo{Table: "base", TableRange: rpc.WireRange(region.Range{Start: "b", End: "e"})}}, nil
		}
		start := m.GetRange().GetStart()
		return &wire.StatsResponse{Loads: []*wire.Load{{Route: &wire.Route{Table: m.GetTable(), Start: start, End: []byte{start[0] + 1}}}}}, nil
	}, func(t *testing.T, admin *client.Admin) {
		var got []string
		for load, err := range admin.Loads(t.Context(), "view", region.Range{Start: "c"}) {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, load.Route.Table+" "+load.Route.Start)
		}
		if !slices.Equal(got, []string{"base c", "base d"}) {
			t.Errorf("measured %q", got)
		}
	})
}

func TestTablesListsTheSystemTablesOnce(t *testing.T) {
	withScriptedMaster(t, func(request proto.Message) (proto.Message, error) {
		m, page := request.(*wire.TablesRequest), &wire.TablesResponse{}
		if m.GetSystem() {
			page.Tables = []*wire.TableInfo{{Name: region.RootTable}}
		}
		if page.Tables = append(page.Tables, &wire.TableInfo{Name: m.GetAfter() + "t"}); m.GetAfter() == "" {
			page.Resume = "t"
		}
		return page, nil
	}, func(t *testing.T, admin *client.Admin) {
		var got []string
		for info, err := range admin.Tables(t.Context(), client.ListOptions{System: true}) {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, info.Name)
		}
		if !slices.Equal(got, []string{region.RootTable, "t", "tt"}) {
			t.Errorf("listed %q", got)
		}
	})
}
