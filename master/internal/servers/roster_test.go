package servers

import (
	"errors"
	"testing"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestAGroupCanNeitherDeposeNorKeepOutAServerOfAnother(t *testing.T) {
	ro := Roster{servers: map[uint64]*Server{}}
	join := func(group string, startCode uint64) (replaced *Server, err error) {
		_, replaced, err = ro.admit(newServer(group == "", &wire.ServerRecord{Server: "a:1", Group: group, StartCode: startCode}), 0)
		return replaced, err
	}
	if _, err := join("docs", 1); err != nil {
		t.Fatal(err)
	}
	if _, err := join("games", 2); !errors.Is(err, region.ErrExists) {
		t.Errorf("another group: got %v", err)
	}
	if replaced, err := join("", 3); err != nil || replaced == nil || replaced.StartCode != 1 {
		t.Errorf("the built-in server replaced %v: %v", replaced, err)
	}
}
