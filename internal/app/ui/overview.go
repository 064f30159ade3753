package ui

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/gateway"
	"github.com/rootmeta/rootmeta/internal/base/version"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
)

const (
	maxProcedures = 50
	maxTables     = 2000
)

type overview struct {
	Node    string `json:"node"`
	Version string `json:"version"`
	// Master is empty if none answers.
	Master    string `json:"master"`
	Connected bool   `json:"connected"`
	// Problems are those that the command health gives.
	Problems []string            `json:"problems,omitempty"`
	Servers  []client.ServerInfo `json:"servers,omitempty"`
	// Procedures are the oldest of those that are Running.
	Procedures []procedure `json:"procedures,omitempty"`
	Running    int         `json:"running"`
	// OfMean has a server's load as a multiple of its share, where that means something.
	OfMean map[string]float64 `json:"ofMean,omitempty"`
	// Parked are the first few of the methods that are parked for some object.
	Parked []parkedMethod `json:"parked,omitempty"`

	// rates has the requests a second to each server's busiest regions, by epoch.
	rates map[uint64]float64
}

type parkedMethod struct {
	Table  string `json:"table"`
	Method string `json:"method"`
}

type procedure struct {
	client.Procedure
	Seconds float64 `json:"seconds"`
}

func (p *Page) overview(ctx context.Context, _ url.Values) (overview, error) {
	return p.overviews.Get(ctx, struct{}{})
}

func (p *Page) readOverview(ctx context.Context, _ struct{}) (overview, error) {
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	status, err := p.Client.Admin().Status(asking)
	if err != nil {
		return overview{}, err
	}
	view, _ := p.Coordinator.View()
	o := overview{Node: p.Address, Version: version.String(), Connected: view.Connected, Servers: status, rates: map[uint64]float64{}}
	for _, s := range status {
		maps.Copy(o.rates, s.Busiest)
		if s.Role == coord.RoleMaster && s.State == gateway.StateUp {
			o.askMaster(ctx, s.Server, p.Client)
		}
	}
	return o, ctx.Err() // Cut short, it would tell everybody that there is no master.
}

// askMaster believes in a master only if it answers.
func (o *overview) askMaster(ctx context.Context, master string, c *client.Client) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	all, err := c.Admin().Procedures(ctx) // oldest first
	if err != nil {
		return
	}
	if o.Problems, err = c.Session().Problems(ctx); err != nil {
		o.Problems = []string{"the master does not say how it is: " + err.Error()}
	}
	o.Master, o.Running = master, len(all)
	for _, m := range all[:min(len(all), maxProcedures)] {
		o.Procedures = append(o.Procedures, procedure{m, time.Since(m.Started).Seconds()})
	}
	o.compareLoads(ctx, c.Session())
	if len(o.Problems) > 0 { // A parking is one.
		o.findParked(ctx, c.Session())
	}
}

// compareLoads takes the loads anew, so that those which are shown are those which were compared.
func (o *overview) compareLoads(ctx context.Context, s *session.Session) {
	servers, err := session.CallMaster(ctx, s, "list the servers", wire.AdminClient.Servers, &wire.ServersRequest{})
	if err != nil {
		return
	}
	pins, err := session.CallMaster(ctx, s, "list pins", wire.AdminClient.Pins, &wire.PinsRequest{})
	if err != nil {
		return
	}
	o.OfMean = ofMean(servers.GetServers(), pins.GetPins())
	loads := map[string]float64{}
	for _, server := range servers.GetServers() {
		loads[server.GetServer()] = server.GetLoad()
	}
	for i, server := range o.Servers {
		if server.Role == coord.RoleRegionServer {
			o.Servers[i].Load = loads[server.Server]
		}
	}
}

func (o *overview) findParked(ctx context.Context, s *session.Session) {
	health, _ := session.CallMaster(ctx, s, "ask the master", wire.AdminClient.Health, &wire.HealthRequest{}) // The problems name them too.
	for _, p := range health.GetParked() {
		if m := (parkedMethod{catalog.Canonical(p.GetTable()), p.GetMethod()}); !slices.Contains(o.Parked, m) {
			o.Parked = append(o.Parked, m)
		}
	}
}

// A tableList names users' tables and views, in order.
type tableList struct {
	Names []string              `json:"names,omitempty"`
	Facts map[string]tableFacts `json:"facts"`
	More  bool                  `json:"more"`
}

type tableFacts struct {
	Kind  string `json:"kind,omitempty"`
	Group string `json:"group,omitempty"`
	// Base is set for a view.
	Base string `json:"base,omitempty"`
}

func (p *Page) tables(ctx context.Context, _ url.Values) (tableList, error) {
	return p.listings.Get(ctx, struct{}{})
}

func (p *Page) readTables(ctx context.Context, _ struct{}) (list tableList, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	list.Facts = map[string]tableFacts{}
	for info, err := range p.Client.Admin().Tables(ctx, client.ListOptions{}) {
		if err != nil {
			return tableList{}, err
		}
		if list.More = len(list.Names) == maxTables; list.More {
			break
		}
		facts := tableFacts{Kind: info.Kind, Group: info.Group}
		if info.View != nil {
			facts = tableFacts{Base: info.View.Base}
		}
		list.Names, list.Facts[info.Name] = append(list.Names, info.Name), facts
	}
	return list, nil
}
