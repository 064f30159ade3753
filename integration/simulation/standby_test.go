package simulation

import (
	"sync/atomic"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/wire"
)

func TestAStandbyFollowsTheMastersShardAndReportsToIt(t *testing.T) {
	stage(t, node.Config{CheckpointEntries: 8}, client.TableSpec{}, func(s *scene) {
		leader := s.leader()
		var heard atomic.Pointer[wire.Follower]
		s.tapMessages(func(m message) error {
			if at, ok := m.request.(*wire.Follower); ok && m.reply != nil && m.to == leader && m.from != leader && at.GetServer() == m.from.address {
				heard.Store(at)
			}
			return nil
		})
		s.until("the standby to report", func() bool { return heard.Load().GetJournalId() > 0 })
		first := heard.Load()
		keys := []string{"b", "c", "d", "e", "f", "g"}
		for _, key := range keys {
			s.did(s.admin.Split(s.ctx, table, key))
		}
		s.until("the standby to replay the splits, and take a newer image", func() bool {
			at := heard.Load()
			return at.GetJournalId() >= first.GetJournalId()+uint64(len(keys)) && at.GetImageId() > first.GetImageId()
		})

		leader.kill()
		s.did(s.admin.Split(s.ctx, table, "h"))
		if s.leader().address != first.GetServer() {
			t.Errorf("%s leads, not the standby %s", s.leader().address, first.GetServer())
		}
		s.expectStarts("", "b", "c", "d", "e", "f", "g", "h")
	})
}
