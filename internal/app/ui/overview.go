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

	// rates has the requests a second to each server's busiest regions, by epoch.
	rates map[uint64]float64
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
