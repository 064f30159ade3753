package ui

import (
	"context"
	"maps"
	"net/url"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/gateway"
	"github.com/rootmeta/rootmeta/internal/base/version"
	"github.com/rootmeta/rootmeta/internal/coord"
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
	Problems []string `json:"problems,omitempty"`
	Servers  []server `json:"servers,omitempty"`
	// Procedures are the oldest of those that are Running.
	Procedures []procedure `json:"procedures,omitempty"`
	Running    int         `json:"running"`

	// rates has the requests a second to each server's busiest regions, by epoch.
	rates map[uint64]float64
}

type server struct {
	Role    string  `json:"role"`
	Server  string  `json:"server"`
	State   string  `json:"state"`
	Group   string  `json:"group"`
	Version string  `json:"version"`
	Trouble string  `json:"trouble"`
	Regions uint64  `json:"regions"`
	Rate    float64 `json:"rate"`
	Zone    string  `json:"zone"`
	Weight  float64 `json:"weight"`
	Load    float64 `json:"load"`
}

type procedure struct {
	Kind    string  `json:"kind"`
	Table   string  `json:"table"`
	Region  string  `json:"region"`
	Step    string  `json:"step"`
	Reason  string  `json:"reason"`
	Waiting string  `json:"waiting"`
	Seconds float64 `json:"seconds"`
	Done    uint64  `json:"done"`
	Total   uint64  `json:"total"`
}

func (p *Page) overview(ctx context.Context, _ url.Values) (overview, error) {
	return p.overviews.get(ctx, struct{}{})
}

func (p *Page) readOverview(ctx context.Context, _ struct{}) (overview, error) {
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	status, err := wire.NewGatewayClient(p.Pool.Conn(p.Address)).Status(asking, &wire.StatusRequest{})
	if err != nil {
		return overview{}, err
	}
	view, _ := p.Coordinator.View()
	o := overview{Node: p.Address, Version: version.String(), Connected: view.Connected, rates: map[uint64]float64{}}
	for _, s := range status.GetServers() {
		o.Servers = append(o.Servers, server{
			Role: s.GetRole(), Server: s.GetServer(), State: s.GetState(), Group: s.GetGroup(),
			Version: s.GetVersion(), Trouble: s.GetTrouble(), Regions: s.GetRegions(), Rate: s.GetRate(),
			Zone: s.GetZone(), Weight: s.GetWeight(), Load: s.GetLoad(),
		})
		maps.Copy(o.rates, s.GetBusiest())
		if s.GetRole() == coord.RoleMaster && s.GetState() == gateway.StateUp {
			o.askMaster(ctx, s.GetServer(), wire.NewAdminClient(p.Pool.Conn(s.GetServer())))
		}
	}
	return o, ctx.Err() // Cut short, it would tell everybody that there is no master.
}

// askMaster believes in a master only if it answers.
func (o *overview) askMaster(ctx context.Context, master string, admin wire.AdminClient) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, err := admin.Procedures(ctx, &wire.ProceduresRequest{})
	if err != nil {
		return
	}
	health, err := admin.Health(ctx, &wire.HealthRequest{})
	if o.Problems = health.GetProblems(); err != nil {
		o.Problems = []string{"the master does not say how it is: " + err.Error()}
	}
	all := reply.GetProcedures() // oldest first
	o.Master, o.Running = master, len(all)
	for _, m := range all[:min(len(all), maxProcedures)] {
		o.Procedures = append(o.Procedures, procedure{
			Kind: m.GetKind(), Table: m.GetTable(), Region: m.GetRegion(), Step: m.GetStep(), Reason: m.GetReason(), Waiting: m.GetWaiting(),
			Seconds: time.Since(time.UnixMilli(m.GetStarted())).Seconds(), Done: m.GetProgress(), Total: m.GetTotal(),
		})
	}
}

// A tableList names users' tables and views, in order.
type tableList struct {
	Names []string `json:"names,omitempty"`
	// Bases has the base of each view.
	Bases map[string]string `json:"bases"`
	More  bool              `json:"more"`
}

func (p *Page) tables(ctx context.Context, _ url.Values) (tableList, error) {
	return p.listings.get(ctx, struct{}{})
}

func (p *Page) readTables(ctx context.Context, _ struct{}) (list tableList, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	list.Bases = map[string]string{}
	for info, err := range p.Client.Admin().Tables(ctx, client.ListOptions{}) {
		if err != nil {
			return tableList{}, err
		}
		if list.More = len(list.Names) == maxTables; list.More {
			break
		}
		if list.Names = append(list.Names, info.Name); info.View != nil {
			list.Bases[info.Name] = info.View.Base
		}
	}
	return list, nil
}
