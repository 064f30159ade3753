package master

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/catalog/audit"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/region"
)

// These are the calls by which an operator watches over the cluster.

func (s service) Health(ctx context.Context, _ *wire.HealthRequest) (*wire.HealthResponse, error) {
	const maxProblems = 20
	return inTerm(s.master, nil, func(t *term) (*wire.HealthResponse, error) {
		problems := slices.Concat(t.damageProblems(), t.serverProblems(), t.regionProblems(ctx))
		return &wire.HealthResponse{Problems: problems[:min(len(problems), maxProblems)], Parked: t.parked(maxProblems)}, nil
	})
}

// damageProblems names tables and not regions, since the right to monitor gives no key.
func (t *term) damageProblems() (problems []string) {
	damaged := map[string]uint32{}
	for _, s := range t.roster.List(func(s servers.Snapshot) bool { return !s.Dead() }) {
		for table, n := range s.Damaged {
			damaged[table] += n
		}
	}
	for _, table := range slices.Sorted(maps.Keys(damaged)) {
		problems = append(problems, fmt.Sprintf("%s is damaged in %d of its regions, which `rootmeta check --deep` names", table, damaged[table]))
	}
	return problems
}

// parked returns each method once, though every server of its group may report it.
func (t *term) parked(most int) (all []*wire.Parked) {
	for _, s := range t.roster.Live() {
		for _, p := range s.Parked {
			if len(all) < most && !slices.ContainsFunc(all, func(other *wire.Parked) bool { return proto.Equal(p, other) }) {
				all = append(all, proto.CloneOf(p))
			}
		}
	}
	return all
}

func (t *term) serverProblems() (problems []string) {
	for _, s := range t.roster.Describe() {
		if s.GetTrouble() != "" {
			problems = append(problems, s.GetServer()+": "+s.GetTrouble())
		}
	}
	for _, s := range t.roster.List(func(s servers.Snapshot) bool { return !s.Dead() && !s.Polled }) {
		problems = append(problems, s.Name+" has not called this master yet")
	}
	return problems
}

func (t *term) regionProblems(ctx context.Context) (problems []string) {
	const patience = time.Second
	if len(t.roster.List(func(s servers.Snapshot) bool { return !s.Dead() && s.Group == "" })) == 0 {
		problems = append(problems, "the system tables have no server: start `rootmeta regionserver` with no --group, "+
			"even if you run a program of objects")
	} else if !t.settled() || t.failover.Recovering() {
		problems = append(problems, "regions are being given servers")
	}
	for _, table := range t.state.Unassigned.All() {
		problems = append(problems, "some regions of "+table.GetTable()+" have no server")
	}
	for _, p := range t.jobs.Procedures() {
		if p.GetStuck() {
			problems = append(problems, "a "+p.GetKind()+" of "+p.GetTable()+" is stuck")
		}
	}
	if len(problems) > 0 {
		return problems
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, _, err := t.system.CatalogRow(ctx, catalog.SavepointKey); err != nil {
		return []string{region.CatalogTable + " cannot be read"}
	}
	return nil
}

func (s service) Top(context.Context, *wire.TopRequest) (*wire.StatsResponse, error) {
	const most = 1000
	return inTerm(s.master, nil, func(t *term) (*wire.StatsResponse, error) {
		var loads []*wire.Load
		for _, server := range t.roster.Live() {
			for _, load := range server.Load.Loads {
				if load.GetRate() > 0 {
					loads = append(loads, &wire.Load{Route: load.GetRoute(), Rate: load.GetRate(), Work: load.GetWork(), Bytes: load.GetBytes(), Rows: load.GetRows()})
				}
			}
		}
		slices.SortStableFunc(loads, func(a, b *wire.Load) int { return cmp.Compare(b.GetRate(), a.GetRate()) })
		return &wire.StatsResponse{Loads: loads[:min(len(loads), most)]}, nil
	})
}

func (s service) Audit(ctx context.Context, req *wire.AuditRequest) (*wire.AuditResponse, error) {
	return inTerm(s.master, nil, func(t *term) (*wire.AuditResponse, error) { return t.trail.Read(ctx, req) })
}

// Note takes only a node's word for who did something.
func (s service) Note(ctx context.Context, req *wire.AuditEvent) (*wire.NoteResponse, error) {
	e := &wire.AuditEvent{User: audit.User(ctx), Action: audit.Clip(req.GetAction()), Subject: audit.Clip(req.GetSubject()),
		Outcome: audit.Clip(req.GetOutcome()), Detail: audit.Clip(req.GetDetail())}
	if e.GetUser() == audit.Secret && (e.GetOutcome() == audit.Outcome(region.ErrDenied) || audit.IsMend(e.GetAction())) {
		e.User = audit.Clip(req.GetUser())
	}
	return inTerm(s.master, nil, func(t *term) (*wire.NoteResponse, error) {
		t.trail.Note(ctx, e)
		return &wire.NoteResponse{}, nil
	})
}
