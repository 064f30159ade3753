package rpc

import (
	"errors"
	"slices"
	"strconv"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func someRoutes(n, servers int) (routes []region.Route) {
	for i := range n {
		r := region.Route{Server: "s" + strconv.Itoa(i%servers), StartCode: uint64(i % servers), Epoch: uint64(i)}
		r.Region = region.Region{Table: "t", UID: "u", Range: region.Range{Start: "\xff" + strconv.Itoa(i)}, ID: uint64(2 * i)}
		if i%2 == 1 {
			r.Group, r.Endpoint, r.End = "g", r.Server, r.Start+"\x00"
		}
		routes = append(routes, r)
	}
	return routes
}

func TestRoutesSurvivePackingAndShareOwners(t *testing.T) {
	for _, servers := range []int{2, 8, 30} {
		routes := someRoutes(100, servers)
		packed := Pack(routes)
		if got, err := Unpack(packed); err != nil || !slices.Equal(got, routes) || len(packed.GetOwners()) != servers {
			t.Errorf("%d servers: %d owners, %v", servers, len(packed.GetOwners()), err)
		}
		if got := Route(WireRoute(routes[3])); got != routes[3] {
			t.Errorf("got %+v, want %+v", got, routes[3])
		}
	}
	if got, err := Unpack(nil); err != nil || len(got) != 0 {
		t.Errorf("no message: %v, %v", got, err)
	}
}

func TestMalformedListIsRefused(t *testing.T) {
	for name, spoil := range map[string]func(*wire.Routes){
		"an id short":     func(m *wire.Routes) { m.Ids = m.Ids[1:] },
		"a length short":  func(m *wire.Routes) { m.KeyLengths = m.KeyLengths[1:] },
		"a key too long":  func(m *wire.Routes) { m.KeyLengths[0] = 1 << 30 },
		"no such owner":   func(m *wire.Routes) { m.Owner[1] = 9 },
		"the keys cut up": func(m *wire.Routes) { m.Keys = m.Keys[1:] },
	} {
		m := Pack(someRoutes(4, 2))
		spoil(m)
		if _, err := Unpack(m); !errors.Is(err, region.ErrInvalid) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzUnpackedRoutesPackAgain(f *testing.F) {
	seed, err := proto.Marshal(Pack(someRoutes(3, 2)))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var m wire.Routes
		if proto.Unmarshal(data, &m) != nil {
			return
		}
		routes, _ := Unpack(&m)
		if again, err := Unpack(Pack(routes)); err != nil || !slices.Equal(again, routes) {
			t.Errorf("got %v, %v; want %v", again, err, routes)
		}
	})
}

func TestMarksSortByTermAndThenSequence(t *testing.T) {
	ascending := []*wire.Mark{nil, {Term: 1, Sequence: 2}, {Term: 1, Sequence: 9}, {Term: 2, Sequence: 1}}
	for i, mark := range ascending[1:] {
		if CompareMarks(ascending[i], mark) >= 0 || CompareMarks(mark, mark) != 0 {
			t.Errorf("%v does not follow %v", mark, ascending[i])
		}
	}
}
