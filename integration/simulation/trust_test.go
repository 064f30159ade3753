package simulation

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestOfRestoresThatBringOneUIDOnlyOneSucceeds(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		const restores = 4
		uid, baseUID, results := strings.Repeat("a", 24), s.route(table, "").UID, make(chan error)
		for i := range restores {
			name, id := fmt.Sprint("copy", i), rand.Text()
			go func() {
				_, err := s.client.Session().RunJob(s.ctx, "restore", func(ctx context.Context, master grpc.ClientConnInterface) (*wire.Job, error) {
					bulk := wire.NewBulkClient(master)
					if i%2 == 0 {
						return bulk.RestoreView(ctx, &wire.RestoreViewRequest{RequestId: id, Table: name, Uid: uid, Base: table, BaseUid: baseUID})
					}
					return bulk.BeginRestore(ctx, &wire.BeginRestoreRequest{RequestId: id, Table: name, Uid: uid, Restore: id})
				}, nil)
				results <- err
			}()
		}
		refused := 0
		for range restores {
			if err := <-results; errors.Is(err, region.ErrExists) {
				refused++
			} else if err != nil {
				s.t.Error(err)
			}
		}
		if refused != restores-1 {
			s.t.Errorf("%d of %d were refused", refused, restores)
		}
	})
}

func TestAUsersRequestIDCannotStandInForAHandOver(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		route, master := s.route(table, ""), s.pool.Conn(s.leader().address)
		for _, prefix := range []string{"server/", "leave-server/"} {
			_, _ = wire.NewAdminClient(master).DropTable(s.ctx, &wire.NameRequest{RequestId: fmt.Sprint(prefix, route.StartCode), Name: "absent"})
		}
		leave := &wire.LeaveRequest{Incarnation: &wire.Incarnation{Server: route.Server, StartCode: route.StartCode}}
		s.until("the hand-over", func() bool {
			reply, err := wire.NewMembershipClient(master).Leave(s.ctx, leave)
			s.must(err)
			return reply.GetDone()
		})
		if now := s.route(table, ""); now.Server == route.Server {
			s.t.Errorf("the region is still at %v", now)
		}
	})
}

func TestAFalseLoadSplitsAndMovesNothing(t *testing.T) {
	stage(t, node.Config{BalanceEvery: time.Second}, client.TableSpec{SplitKeys: []string{"k"}}, func(s *scene) {
		s.did(s.admin.Balance(s.ctx))
		victim := s.route(table, "")
		s.tapMessages(func(m message) error {
			poll, ok := m.request.(*wire.PollRequest)
			if !ok || m.reply != nil || poll.GetReport() == nil {
				return nil
			}
			// Others claim the region, as it is and as their own. Its owner claims more keys than it has.
			claimed, key := victim, "c"
			claimed.Server, claimed.StartCode = m.from.address, poll.GetIncarnation().GetStartCode()
			if claimed == victim {
				claimed.End, key = "", "x"
			} else {
				poll.Report.Rate = 1e6
				poll.Report.Loads = append(poll.Report.Loads, &wire.Load{Route: rpc.WireRoute(victim), Rate: 4e5})
			}
			poll.Report.Loads = append(poll.Report.Loads, &wire.Load{Route: rpc.WireRoute(claimed), Bytes: 1 << 40, SizeSplitKey: []byte(key)})
			return nil
		})
		time.Sleep(20 * time.Second)
		if now := s.route(table, ""); now != victim {
			s.t.Errorf("%v became %v", victim, now)
		}
		s.expectStarts("", "k")
	})
}
