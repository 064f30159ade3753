package ui

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/app/gateway"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/wire"
)

const (
	maxMethods      = 2000 // of all tables
	maxServersAsked = 256  // at once
)

// A methodList says what the methods of objects have done in the last minute, on all servers.
type methodList struct {
	// Methods are in order of table and name.
	Methods []methodLoad `json:"methods,omitempty"`
	More    bool         `json:"more"`
	// Silent names the servers whose part is missing.
	Silent []string `json:"silent,omitempty"`
}

type methodLoad struct {
	Table  string `json:"table"`
	Method string `json:"method"`
	// Rate is in runs a second.
	Rate   float64 `json:"rate"`
	Runs   int64   `json:"runs"`
	Errors int64   `json:"errors"`
	// Seconds is the time of all the runs together.
	Seconds        float64 `json:"seconds"`
	LongestSeconds float64 `json:"longest"`
}

func (p *Page) methods(ctx context.Context, _ url.Values) (methodList, error) {
	return p.methodLists.Get(ctx, struct{}{})
}

// readMethods asks the servers themselves, so it needs no master, and costs nothing while nobody looks.
func (p *Page) readMethods(ctx context.Context, _ struct{}) (methodList, error) {
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	view, _ := p.Coordinator.View()
	servers := slices.DeleteFunc(slices.Clone(view.Members), func(m coord.Member) bool {
		return m.Role != coord.RoleRegionServer || m.Group == "" // Only a server in a group has methods.
	})
	lines := make([]*wire.ServerInfo, len(servers))
	var calls errgroup.Group
	calls.SetLimit(maxServersAsked)
	for i, s := range servers {
		calls.Go(func() error {
			reply, err := wire.NewGatewayClient(p.Pool.Conn(s.Server)).Status(asking, &wire.StatusRequest{Self: true})
			if lines[i] = (&wire.ServerInfo{Server: s.Server, State: gateway.StateDead}); err == nil && len(reply.GetServers()) == 1 {
				lines[i] = reply.GetServers()[0]
			}
			return ctx.Err() // Cut short, it would call every server silent.
		})
	}
	if err := calls.Wait(); err != nil {
		return methodList{}, err
	}
	return sumMethods(lines), nil
}

func sumMethods(servers []*wire.ServerInfo) (list methodList) {
	sums := map[[2]string]methodLoad{}
	for _, s := range servers {
		if s.GetState() == gateway.StateDead {
			list.Silent = append(list.Silent, s.GetServer())
		}
		for _, m := range s.GetMethods() {
			name := [2]string{catalog.Canonical(m.GetTable()), m.GetMethod()}
			sum := sums[name]
			sum.Table, sum.Method = name[0], name[1]
			sum.Rate += float64(m.GetRuns()) / max(1, time.Duration(m.GetSpanNanos()).Seconds())
			sum.Runs += m.GetRuns()
			sum.Errors += m.GetErrors()
			sum.Seconds += time.Duration(m.GetNanos()).Seconds()
			sum.LongestSeconds = max(sum.LongestSeconds, time.Duration(m.GetLongestNanos()).Seconds())
			sums[name] = sum
		}
	}
	all := slices.SortedFunc(maps.Values(sums), func(a, b methodLoad) int {
		return cmp.Or(cmp.Compare(a.Table, b.Table), cmp.Compare(a.Method, b.Method))
	})
	list.Methods, list.More = all[:min(len(all), maxMethods)], len(all) > maxMethods
	return list
}
