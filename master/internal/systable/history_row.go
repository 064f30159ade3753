package systable

import (
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	eventTime = "2006-01-02T15:04:05.000Z07:00"
	// A row of the history is full once it has this many regions, or this many bytes of their keys.
	maxGroupRegions, maxGroupKeyBytes = 256, 8 << 10
)

// An eventGroup is a row of the history: the same event, for one region or for several of one change.
type eventGroup struct {
	time                    time.Time
	event, reason, previous string
	parents                 []string
	routes                  []region.Route
	keyBytes                int
}

func (g *eventGroup) full() bool {
	return len(g.routes) >= maxGroupRegions || g.keyBytes >= maxGroupKeyBytes
}

func (g *eventGroup) add(r region.Route) {
	g.routes, g.keyBytes = append(g.routes, r), g.keyBytes+len(r.Start)+len(r.End)
}

func (g *eventGroup) eventOf(r region.Route) *wire.Event {
	return &wire.Event{Time: g.time.UnixMilli(), Event: g.event, Route: rpc.WireRoute(r), Reason: g.reason, Parents: g.parents, Previous: g.previous}
}

// columns spells out one route, and packs several. It leaves out the row's number.
func (g *eventGroup) columns() map[string]string {
	r := g.routes[0]
	columns := map[string]string{
		"time": g.time.UTC().Format(eventTime), "event": g.event, "reason": g.reason,
		"parents": strings.Join(g.parents, "\n"), "table": r.Table, "uid": r.UID, "previous": g.previous,
	}
	if len(g.routes) > 1 {
		packed, _ := proto.Marshal(rpc.Pack(g.routes)) // The same routes have been journalled.
		columns["routes"] = string(packed)
		return columns
	}
	columns["start"], columns["end"], columns["server"] = region.Escape(r.Start), region.Escape(r.End), r.Server
	columns["id"], columns["epoch"] = strconv.FormatUint(r.ID, 10), strconv.FormatUint(r.Epoch, 10)
	return columns
}

// decodeEvents leaves a field that it cannot read empty: the history only informs.
func decodeEvents(columns map[string]string) eventGroup {
	g := eventGroup{
		event: columns["event"], reason: columns["reason"], previous: columns["previous"],
		parents: strings.FieldsFunc(columns["parents"], func(c rune) bool { return c == '\n' }),
	}
	g.time, _ = time.Parse(eventTime, columns["time"])
	if packed, ok := columns["routes"]; ok {
		var routes wire.Routes
		if proto.Unmarshal([]byte(packed), &routes) == nil {
			g.routes, _ = rpc.Unpack(&routes)
		}
		return g
	}
	r := region.Route{Region: region.Region{Table: columns["table"], UID: columns["uid"]}, Server: columns["server"]}
	r.Start, _ = region.Unescape(columns["start"])
	r.End, _ = region.Unescape(columns["end"])
	r.ID, _ = strconv.ParseUint(columns["id"], 10, 64)
	r.Epoch, _ = strconv.ParseUint(columns["epoch"], 10, 64)
	// Formats 1 and 2 stored a large change as its first region with the end of its last, which is true only of the first key.
	if strings.Contains(g.reason, "; the first of ") {
		r.End = r.Start + "\x00"
	}
	g.routes = []region.Route{r}
	return g
}
