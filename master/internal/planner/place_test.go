package planner

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

func TestPlace(t *testing.T) {
	server := func(name string, ofTable, total int) Server {
		return Server{Name: name, Weight: 1, Counts: map[string]int{"t": ofTable}, Total: total}
	}
	failed := func(s Server, second int64) Server {
		s.FailedOpen = time.Unix(second, 0)
		return s
	}
	for name, c := range map[string]struct {
		candidates      []Server
		how             Strategy
		preferred, want string // a server for each region, or - for none
	}{
		"the preferred server, however full":   {[]Server{server("a", 0, 0), server("b", 9, 9)}, Strategy{}, "b b", "b b"},
		"a preferred server that is not there": {[]Server{server("a", 0, 1), server("b", 0, 0)}, Strategy{}, "c", "b"},
		"the emptiest, until it catches up":    {[]Server{server("a", 0, 3), server("b", 0, 1)}, Strategy{}, "- - - -", "b b a b"},
		"preferred regions count":              {[]Server{server("a", 0, 0), server("b", 0, 1)}, Strategy{}, "a a -", "a a b"},
		"of equals, less of the table":         {[]Server{server("a", 2, 5), server("b", 1, 5)}, Strategy{}, "-", "b"},
		"a new table goes round":               {[]Server{server("a", 0, 90), server("b", 0, 0)}, Strategy{New: true}, "- - - -", "b a b a"},
		"a retry avoids a failure":             {[]Server{failed(server("a", 0, 0), 1), server("b", 0, 9)}, Strategy{Retry: true}, "a -", "b b"},
		"or takes the oldest":                  {[]Server{failed(server("a", 0, 0), 2), failed(server("b", 0, 9), 1)}, Strategy{Retry: true}, "-", "b"},
		"by weight":                            {[]Server{server("a", 0, 0), {Name: "b", Weight: 3}}, Strategy{New: true}, "- - - -", "b a b b"},
		"over zones first":                     {[]Server{{Name: "a", Weight: 1, Zone: "x"}, {Name: "b", Weight: 1, Zone: "x"}, {Name: "c", Weight: 1, Zone: "y"}, {Name: "d", Weight: 1, Zone: "y"}}, Strategy{New: true}, "- -", "a c"},
		"one that has had its restart":         {[]Server{server("a", 0, 5), {Name: "b", Weight: 1, Total: 8, Restarted: true}}, Strategy{}, "- -", "b b"},
		"not one that is overloaded":           {[]Server{{Name: "a", Weight: 1, Load: 9000}, server("b", 0, 9)}, Strategy{}, "-", "b"},
		"no servers":                           {nil, Strategy{Retry: true, New: true}, "a -", "- -"},
	} {
		var placements []region.Route
		for server := range strings.FieldsSeq(c.preferred) {
			placements = append(placements, region.Route{Region: region.Region{Table: "t"}, Server: strings.Trim(server, "-")})
		}
		var got []string
		for _, route := range (Group{Servers: c.candidates}).Place(placements, c.how) {
			got = append(got, cmp.Or(route.Server, "-"))
		}
		if got := strings.Join(got, " "); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestOnlyTheRoutesOfAGroupHaveAnEndpoint(t *testing.T) {
	for group, endpoint := range map[string]string{"": "", "docs": "a:1"} {
		got := Group{Servers: []Server{{Name: "a:1", StartCode: 7}}}.Place([]region.Route{{Group: group}}, Strategy{})[0]
		if want := (region.Route{Group: group, Server: "a:1", StartCode: 7, Endpoint: endpoint}); got != want {
			t.Errorf("got %#v, want %#v", got, want)
		}
	}
}
