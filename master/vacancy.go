package master

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A region has no server while its group has none, or after it failed to open. Its row says so, and
// the master notes the table as a vacancy, which it tries to fill, with backoff.
const (
	vacancyEvery     = 20 * time.Millisecond
	firstVacancyWait = 50 * time.Millisecond
	lastVacancyWait  = 5 * time.Second
)

// predecessorsOf returns what a region was split or merged from, if it has never opened.
func (r *reign) predecessorsOf(row region.Route) []region.Route {
	if row.Server != "" { // A failover asks this of every row, and the key takes a hash to make.
		return nil
	}
	return r.inheritance(row)
}

func (r *reign) inheritance(row region.Route) []region.Route {
	var stored wire.Routes
	if !r.state.get(heirKey(row), &stored) {
		return nil
	}
	predecessors, _ := rpc.Unpack(&stored) // The master packed them.
	return predecessors
}

// noteVacancies adds to e which regions of a finished change have no server, and what they succeed.
func (r *reign) noteVacancies(e *edit, c change) {
	for _, route := range c.to {
		predecessors := slices.DeleteFunc(slices.Clone(c.predecessors), func(p region.Route) bool { return !p.Overlaps(route.Range) })
		if len(predecessors) > 0 && route.Server == "" {
			e.put(heirKey(route), rpc.Pack(predecessors))
		} else if len(predecessors) > 0 {
			e.delete(heirKey(route))
		}
	}
	if !slices.ContainsFunc(c.to, func(route region.Route) bool { return route.Server == "" }) {
		return
	}
	var before wire.Vacancy
	first := c.to[0]
	r.state.get(vacancyKey(first.UID), &before)
	vacancy := &wire.Vacancy{Table: first.Table, Uid: first.UID, Group: first.Group, Reasons: map[string]string{}}
	if len(before.GetReasons())+len(c.reasons) <= 2*mostReasons {
		maps.Copy(vacancy.Reasons, before.GetReasons())
	}
	maps.Copy(vacancy.Reasons, c.reasons)
	e.put(vacancyKey(first.UID), vacancy)
}

// whyVacant explains a row that has no server.
func (r *reign) whyVacant(route region.Route) string {
	var vacancy wire.Vacancy
	r.state.get(vacancyKey(route.UID), &vacancy)
	if len(r.candidates(route.Group)) == 0 {
		return groupName(route.Group) + " has no servers"
	}
	if why := vacancy.GetReasons()[route.Hash()]; why != "" {
		return "it failed to open on " + why
	}
	return "it is waiting to be placed"
}

// fillVacancies keeps one worker on each vacancy whose group has servers.
func (r *reign) fillVacancies() {
	var working sync.Map // by uid
	for wait.Sleep(r.ctx, vacancyEvery) == nil {
		for _, v := range records[wire.Vacancy](r.state, keyVacancy, "") {
			if len(r.candidates(v.GetGroup())) == 0 {
				continue
			}
			if _, busy := working.LoadOrStore(v.GetUid(), true); !busy {
				r.spawn(func() {
					defer working.Delete(v.GetUid())
					r.fill(v)
				})
			}
		}
	}
}

func (r *reign) fill(v *wire.Vacancy) {
	l := rowsOf(v.GetTable(), region.Range{})
	l.startCodes = []uint64{0}
	backoff := wait.Backoff{First: firstVacancyWait, Longest: lastVacancyWait}
	for r.state.has(vacancyKey(v.GetUid())) && len(r.candidates(v.GetGroup())) > 0 {
		changed := r.roster.changed.Next()
		_, _ = r.reassignAll(l, "it had no server") // What counts is what is left, which is looked for next.
		if r.closeVacancy(v, l) || wait.For(r.ctx, changed, backoff.Next()) != nil {
			return
		}
	}
}

// closeVacancy forgets a vacancy that has no rows left. Under the table's lock, no change can be about to add one.
func (r *reign) closeVacancy(v *wire.Vacancy, vacant listing) bool {
	release, ok := r.locks.tryRange(v.GetTable(), region.Range{})
	if !ok {
		return false
	}
	defer release()
	vacant.limit = 1
	rows, err := r.firstPage(r.recovering(), vacant)
	return err == nil && len(rows) == 0 && r.commit(new(edit).delete(vacancyKey(v.GetUid()))) == nil
}
