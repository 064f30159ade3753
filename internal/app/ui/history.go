package ui

import (
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/client"
)

const (
	maxEvents          = 50
	maxAncestors       = 32
	maxCachedHistories = 8
)

// A history is the past of the region that holds a key.
type history struct {
	// Events are the latest of those that touched the key, newest first.
	Events   []event  `json:"events,omitempty"`
	Ancestry ancestor `json:"ancestry"`
	// Current is false if the history does not yet, or no longer, tell how the region came to its server.
	Current bool `json:"current"`
}

type event struct {
	Time   time.Time `json:"time"`
	Event  string    `json:"event"`
	Region string    `json:"region"`
	Server string    `json:"server"`
	Reason string    `json:"reason"`
}

type ancestor struct {
	Region string `json:"region"`
	// Origin is "create", "split" or "merge"; or empty, if that is forgotten or was told further up the tree.
	Origin  string     `json:"origin"`
	Parents []ancestor `json:"parents,omitempty"`
}

func (p *Page) history(ctx context.Context, query url.Values) (h history, err error) {
	table, key, err := tableAndKey(query)
	if err != nil {
		return h, err
	}
	route, key, err := p.locate(ctx, table, key)
	if err != nil {
		return h, err
	}
	entries, err := p.histories.Get(ctx, subject{table: route.Table, key: key, oneKey: true})
	if err != nil {
		return h, err
	}
	var relatives []client.HistoryEntry
	if slices.ContainsFunc(entries, func(e client.HistoryEntry) bool { return len(e.Parents) > 1 }) { // Some ancestors never held the key.
		if relatives, err = p.histories.Get(ctx, subject{table: route.Table}); err != nil {
			return h, err
		}
	}
	births := map[string]client.HistoryEntry{}
	for _, e := range slices.Concat(relatives, entries) {
		if e.Route.UID == route.UID && (e.Event == "create" || len(e.Parents) > 0) {
			births[e.Route.Name()] = e
		}
	}
	for _, e := range slices.Backward(entries) {
		if e.Route.UID == route.UID && len(h.Events) < maxEvents { // An earlier table may have had this name.
			h.Events = append(h.Events, event{e.Time.UTC(), e.Event, e.Route.Name(), e.Route.Server, e.Reason})
			h.Current = h.Current || e.Route.Epoch == route.Epoch
		}
	}
	room := maxAncestors
	h.Ancestry = ancestryOf(route.Name(), births, &room)
	return h, nil
}

// ancestryOf uses up births, so that the parent of a split which was merged again is told once.
func ancestryOf(name string, births map[string]client.HistoryEntry, room *int) ancestor {
	birth := births[name]
	delete(births, name)
	if *room -= len(birth.Parents); *room < 0 {
		return ancestor{Region: name}
	}
	a := ancestor{Region: name, Origin: birth.Event}
	for _, parent := range birth.Parents {
		a.Parents = append(a.Parents, ancestryOf(parent, births, room))
	}
	return a
}

// A subject is what a history is of: a table, or one key of it.
type subject struct {
	table, key string
	oneKey     bool
}

func (p *Page) readHistory(ctx context.Context, of subject) ([]client.HistoryEntry, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if of.oneKey {
		return p.Client.Admin().KeyHistory(ctx, of.table, of.key)
	}
	return p.Client.Admin().History(ctx, of.table)
}
