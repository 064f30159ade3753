package simulation

import (
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/store/format"
	"github.com/rootmeta/rootmeta/internal/wire"
)

func TestALateJoinOfADeadProcessDoesNotEndTheOneThatHasItsAddress(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		own, _ := s.joinOwn("own:1", 0, opensAll)
		s.must(s.admin.CreateTable(s.ctx, "own", client.TableSpec{Group: "own"}))
		for _, late := range []*wire.JoinRequest{{Server: serverB, Format: format.Current}, {Server: "own:1", Group: "own"}} {
			late.Nonce, late.SessionTimeoutMillis = 1, uint64(sessionTimeout.Milliseconds())
			s.did(wire.NewMembershipClient(s.pool.Conn(s.leader().address)).Join(s.ctx, late))
		}
		time.Sleep(time.Minute)
		s.did(s.admin.Move(s.ctx, table, "", serverB))
		if s.put("a", "1"); own.Err() != nil || own.Regions() != 1 {
			t.Errorf("the program has %d regions, and the error %v", own.Regions(), own.Err())
		}
	})
}
