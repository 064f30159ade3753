package policy

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

func TestPlace(t *testing.T) {
	server := func(name string, ofTable, total int) ServerLoad {
		return ServerLoad{Name: name, Regions: map[string]int{"t": ofTable}, Total: total}
	}
	failed := func(s ServerLoad, second int64) ServerLoad {
		s.FailedOpen = time.Unix(second, 0)
		return s
	}
	for name, c := range map[string]struct {
		candidates      []ServerLoad
		how             Strategy
		preferred, want string // a server for each region, or - for none
	}{
		"the preferred server, however full":   {[]ServerLoad{server("a", 0, 0), server("b", 9, 9)}, Strategy{}, "b b", "b b"},
		"a preferred server that is not there": {[]ServerLoad{server("a", 0, 1), server("b", 0, 0)}, Strategy{}, "c", "b"},
		"the emptiest, until it catches up":    {[]ServerLoad{server("a", 0, 3), server("b", 0, 1)}, Strategy{}, "- - - -", "b b b a"},
		"preferred regions count":              {[]ServerLoad{server("a", 0, 0), server("b", 0, 1)}, Strategy{}, "a a -", "a a b"},
		"of equals, less of the table":         {[]ServerLoad{server("a", 2, 5), server("b", 1, 5)}, Strategy{}, "-", "b"},
		"a new table goes round":               {[]ServerLoad{server("a", 0, 90), server("b", 0, 0)}, Strategy{RoundRobin: true}, "- - - -", "b a b a"},
		"a retry avoids a failure":             {[]ServerLoad{failed(server("a", 0, 0), 1), server("b", 0, 9)}, Strategy{Retry: true}, "a -", "b b"},
		"or takes the oldest":                  {[]ServerLoad{failed(server("a", 0, 0), 2), failed(server("b", 0, 9), 1)}, Strategy{Retry: true}, "-", "b"},
		"no servers":                           {nil, Strategy{Retry: true, RoundRobin: true}, "a -", "- -"},
	} {
		var placements []region.Route
		for server := range strings.FieldsSeq(c.preferred) {
			placements = append(placements, region.Route{Region: region.Region{Table: "t"}, Server: strings.Trim(server, "-")})
		}
		var got []string
		for _, route := range Place(placements, c.candidates, c.how) {
			got = append(got, cmp.Or(route.Server, "-"))
		}
		if got := strings.Join(got, " "); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestOnlyTheRoutesOfAGroupHaveAnEndpoint(t *testing.T) {
	for group, endpoint := range map[string]string{"": "", "docs": "a:1"} {
		got := Place([]region.Route{{Group: group}}, []ServerLoad{{Name: "a:1", StartCode: 7}}, Strategy{})[0]
		if want := (region.Route{Group: group, Server: "a:1", StartCode: 7, Endpoint: endpoint}); got != want {
			t.Errorf("got %#v, want %#v", got, want)
		}
	}
}
