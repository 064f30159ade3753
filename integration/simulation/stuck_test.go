package simulation

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

func TestABoundaryWhoseRowWouldNotFitIsRefusedBeforeAnythingCloses(t *testing.T) {
	stage(t, node.Config{MetaSplitRows: 3}, client.TableSpec{}, func(s *scene) {
		s.put("a", "1")
		const maxSystemKey = 40 << 10
		for _, key := range []string{strings.Repeat("z", maxSystemKey), strings.Repeat("\x00", maxSystemKey/2)} {
			if _, err := s.admin.Split(s.ctx, region.HistoryTable, key); !errors.Is(err, region.ErrInvalid) {
				t.Fatalf("a split whose row .META. could not take: %.200v", err)
			}
		}
		s.did(s.admin.Split(s.ctx, region.HistoryTable, strings.Repeat("z", maxSystemKey-30))) // It is the middle row of .META..
		s.did(s.admin.ResumeBalancer(s.ctx))
		s.must(s.admin.CreateTable(s.ctx, "u", client.TableSpec{}))
		time.Sleep(30 * time.Second)
		if procedures, err := s.admin.Procedures(s.ctx); err != nil || len(procedures) > 0 {
			t.Fatalf("%d procedures are in flight: %v", len(procedures), err)
		}
		s.did(s.dial("fresh").Table(table).Get(s.ctx, "a"))
		s.expectFaults(s.admin.Check, nil)
	})
}

func TestAStepThatIsRefusedForGoodShowsInCheckAndTheLog(t *testing.T) {
	for _, stuck := range []string{table, region.MetaTable} {
		stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
			s.put("a", "1")
			s.tapMessages(func(m message) error {
				if edit, ok := m.request.(*wire.EditRequest); ok && edit.GetPut().GetOwners()[0].GetTable() == stuck {
					return rpc.Portable(region.Errorf(region.ErrInvalid, "the row is refused"))
				}
				return nil
			})
			key := "m"
			if stuck == region.MetaTable {
				key = meta.Boundary(table, "")
			}
			done := s.meanwhile(s.split(stuck, key))
			time.Sleep(time.Second)
			faults, err := s.admin.Check(s.ctx)
			if err != nil || len(faults) != 1 || faults[0].Kind != "stuck" || faults[0].Table != stuck || !strings.Contains(faults[0].Detail, "the row is refused") {
				t.Errorf("check: %+v, %v", faults, err)
			}
			if !s.log.said("a procedure is stuck") {
				t.Error("the log does not say so")
			}
			s.onMessage.Store(nil)
			done()
			s.expectFaults(s.admin.Check, nil)
		})
	}
}

func TestARequestTooLargeForItsJournalDoesNotDeposeTheMaster(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		request := &wire.CreateTableRequest{RequestId: "x", Table: "big"}
		for i := range 4094 {
			request.SplitKeys = append(request.SplitKeys, fmt.Appendf(nil, "%08192d", i))
		}
		request.SplitKeys = append(request.SplitKeys, bytes.Repeat([]byte("z"), rpc.MaxMessageBytes-proto.Size(request)-8))
		_, err := wire.NewAdminClient(s.pool.Conn(s.leader().address)).CreateTable(s.ctx, request)
		if !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), "31 MiB") {
			t.Errorf("got %.200v", err)
		}
		if time.Sleep(time.Second); s.log.said("standing by") {
			t.Error("the master resigned")
		}
	})
}

func TestADaughterThatFailedToOpenIsTriedAgainThoughNobodyAsksForIt(t *testing.T) {
	onBothStores(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.put("z", "1")
		dir, parent := s.tableDir(table), s.route(table, "").Hash()
		s.tapStore(func(_ *process, c store.Call) error {
			if c.Op == "create" && strings.HasPrefix(c.Name, dir) && !strings.Contains(c.Name, parent) {
				return errors.New("a simulated fault of the store")
			}
			return nil
		})
		if err := s.split(table, "m")(); err == nil || s.route(table, "z").Server != "" && s.route(table, "").Server != "" {
			t.Fatalf("both daughters opened: %v", err)
		}
		time.Sleep(time.Minute) // The pauses between tries are now at their longest.
		s.onStore.Store(nil)
		awaitServers(s.client, []string{table})
		s.expectStarts("", "m")
		s.expect("z", "1")
	})
}
