package client

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// ServerInfo describes a master or a region server.
type ServerInfo struct {
	// Role is "master", "standby" or "regionserver".
	Role   string `json:"role"`
	Server string `json:"server"`
	// State is "up", "draining" or "dead".
	State   string `json:"state"`
	Group   string `json:"group"`
	Regions uint64 `json:"regions"`
	// Rate is in requests a second.
	Rate float64 `json:"rate"`
	// Load is work a second, of which a plain request is one unit. Each server is given its share by Weight.
	Load    float64 `json:"load"`
	Weight  float64 `json:"weight"`
	Zone    string  `json:"zone"`
	Version string  `json:"version"`
	// Build says which build of the user's program it runs: the module's version, or else its revision, or else a hash
	// of the program. It is empty for a master, and for a server that has none of the user's code.
	Build string `json:"build"`
	// HTTP is the address of the server's status page, if it has one.
	HTTP string `json:"http"`
	// Trouble says what keeps a server that is not dead from doing its work, if anything does.
	Trouble string `json:"trouble,omitempty"`
	// Busiest has the rates of its few busiest regions, by epoch.
	Busiest map[uint64]float64 `json:"-"`
}

// Status lists the masters and region servers, as well as any node can. It needs no master.
func (a *Admin) Status(ctx context.Context) ([]ServerInfo, error) {
	reply, err := session.ReadGateway(ctx, a.session, "read the status", wire.GatewayClient.Status, &wire.StatusRequest{})
	return convertAll(reply.GetServers(), serverInfoOf), err
}

// Servers lists the servers as the master sees them.
func (a *Admin) Servers(ctx context.Context) ([]ServerInfo, error) {
	reply, err := session.CallMaster(ctx, a.session, "list servers", wire.AdminClient.Servers, &wire.ServersRequest{})
	return convertAll(reply.GetServers(), serverInfoOf), err
}

func serverInfoOf(m *wire.ServerInfo) ServerInfo {
	return ServerInfo{
		Role: m.GetRole(), Server: m.GetServer(), State: m.GetState(), Group: m.GetGroup(),
		Regions: m.GetRegions(), Rate: m.GetRate(), Version: m.GetVersion(), HTTP: m.GetHttp(), Trouble: m.GetTrouble(),
		Load: m.GetLoad(), Weight: m.GetWeight(), Zone: m.GetZone(), Busiest: m.GetBusiest(), Build: m.GetBuild(),
	}
}

// A Procedure is a change that the master is making.
type Procedure struct {
	ID    string `json:"id"`
	Kind  string `json:"kind"`
	Table string `json:"table"`
	// Region names the first region that it is working on.
	Region  string    `json:"region"`
	Step    string    `json:"step"`
	Reason  string    `json:"reason"`
	Started time.Time `json:"-"`
	Progress
}

// Procedures lists the changes in flight.
func (a *Admin) Procedures(ctx context.Context) ([]Procedure, error) {
	reply, err := session.CallMaster(ctx, a.session, "list procedures", wire.AdminClient.Procedures, &wire.ProceduresRequest{})
	return convertAll(reply.GetProcedures(), func(m *wire.ProcedureInfo) Procedure {
		return Procedure{
			ID: m.GetId(), Kind: m.GetKind(), Table: m.GetTable(), Region: m.GetRegion(), Step: m.GetStep(), Reason: m.GetReason(),
			Started: time.UnixMilli(m.GetStarted()), Progress: Progress{Done: m.GetProgress(), Total: m.GetTotal(), Waiting: m.GetWaiting()},
		}
	}), err
}

// A HistoryEntry is a past change of layout.
type HistoryEntry struct {
	Time time.Time
	// Event is "create", "split", "merge", "move", "failover", "assign" (of a region that had no server), "drop" or "repair".
	Event string
	// Route is what resulted. Each region of a change has an entry of its own.
	Route  region.Route
	Reason string
	// Parents names the regions that it was split or merged from.
	Parents []string
	// Previous is the server that had its keys before, if one had them all.
	Previous string
}

// History returns a table's latest changes, oldest first.
func (a *Admin) History(ctx context.Context, table string) ([]HistoryEntry, error) {
	return a.history(ctx, &wire.HistoryRequest{Table: table})
}

// KeyHistory returns the latest changes to the regions that have held key, oldest first.
func (a *Admin) KeyHistory(ctx context.Context, table, key string) ([]HistoryEntry, error) {
	return a.history(ctx, &wire.HistoryRequest{Table: table, Key: append([]byte{}, key...)})
}

func (a *Admin) history(ctx context.Context, request *wire.HistoryRequest) ([]HistoryEntry, error) {
	if err := checkTableAndKey(request.GetTable(), string(request.GetKey())); err != nil {
		return nil, err
	}
	reply, err := session.CallMaster(ctx, a.session, "read the history of "+request.GetTable(), wire.AdminClient.History, request)
	return convertAll(reply.GetEvents(), func(m *wire.Event) HistoryEntry {
		return HistoryEntry{Time: time.UnixMilli(m.GetTime()), Event: m.GetEvent(), Route: rpc.Route(m.GetRoute()),
			Reason: m.GetReason(), Parents: m.GetParents(), Previous: m.GetPrevious()}
	}), err
}

// A Fault is something that [Admin.Check] found wrong.
type Fault struct {
	// Kind is "hole", "overlap", "unassigned", "not_served", "stray", "orphan", "retired" or
	// "damaged"; or "truncated", if there are more faults than a reply holds.
	Kind   string `json:"fault"`
	Table  string `json:"table"`
	Region string `json:"region"`
	Detail string `json:"detail"`
}

// Check lets running changes end, and then verifies that the index covers each key once, and
// matches what is served and what is stored. Finding faults is not an error.
func (a *Admin) Check(ctx context.Context) ([]Fault, error) { return a.check(ctx, false) }

// DeepCheck is [Admin.Check], and also reads every chunk in the store to verify its checksum.
func (a *Admin) DeepCheck(ctx context.Context) ([]Fault, error) { return a.check(ctx, true) }

func (a *Admin) check(ctx context.Context, deep bool) ([]Fault, error) {
	job, err := runJob(ctx, a, "check", wire.AdminClient.Check, &wire.CheckRequest{RequestId: newJobID(), Deep: deep})
	return convertAll(job.GetFaults(), func(m *wire.Fault) Fault {
		return Fault{Kind: m.GetFault(), Table: m.GetTable(), Region: m.GetRegion(), Detail: m.GetDetail()}
	}), rpc.Repeatable(err)
}

func convertAll[From, To any](messages []From, convert func(From) To) (all []To) {
	for _, m := range messages {
		all = append(all, convert(m))
	}
	return all
}
