package rows

import (
	"cmp"
	"slices"
	"sort"

	"github.com/rootmeta/rootmeta/region"
)

// Bounds on the record of recent changes that each region of an index keeps.
const (
	maxChanges     = 16_384
	maxChangeBytes = 2 << 20
	// A watcher of a few rows reads those, rather than pick through manyChanges. A row costs as much as changesPerRow.
	manyChanges, changesPerRow = 256, 16
	// maxChangedRows is how many a watcher can miss, and need not list again. A region of .META. has fewer by default.
	maxChangedRows = 65_536
)

type change struct {
	key, stored string
	version     uint64
}

// A changeLog holds every change since a version. It only grows at the end, so a copy is a snapshot.
type changeLog struct {
	changes []change
	bytes   int
	since   uint64
}

func (l *changeLog) add(c change) {
	l.changes = append(l.changes, c)
	l.bytes += len(c.key) + len(c.stored)
	for len(l.changes) > maxChanges || l.bytes > maxChangeBytes {
		oldest := l.changes[0]
		l.changes, l.since = l.changes[1:], oldest.version
		l.bytes -= len(oldest.key) + len(oldest.stored)
	}
}

// shorten is for a checkpoint, after which the log would be alone in keeping its rows in memory.
func (l *changeLog) shorten() {
	if old := len(l.changes) - manyChanges; old > 0 {
		short := changeLog{since: l.changes[old-1].version}
		for _, c := range l.changes[old:] {
			short.add(c)
		}
		*l = short
	}
}

// News sums up a call to [View.Changes].
type News struct {
	Version uint64 // the version to ask after next
	Deleted bool   // a row was, or may have been, deleted
	Behind  bool   // the changes are no longer known, and none was passed on
}

// Changes passes add the rows within keys that were written after a version, oldest first, until
// it reports that it is full. Only the regions of an index keep their changes.
func (v *View) Changes(keys region.Range, after uint64, add func(Row) (full bool)) (News, error) {
	log, news := v.changes, News{Version: v.clock}
	if after > v.clock {
		return News{Version: v.clock, Behind: true}, nil
	}
	first := sort.Search(len(log.changes), func(i int) bool { return log.changes[i].version > after })
	if missed := len(log.changes) - first; after < log.since || missed > manyChanges && v.hasFewer(keys, missed/changesPerRow) {
		return v.changesByScan(keys, after, add)
	}
	for _, c := range log.changes[first:] {
		switch {
		case !keys.Contains(c.key):
		case c.stored == "":
			news.Deleted = true
		case add(decodeRow(c.key, c.stored)):
			news.Version = c.version
			return news, nil
		}
	}
	return news, nil
}

func (v *View) hasFewer(keys region.Range, rows int) bool {
	err := v.Scan(keys, false, func(Row) bool {
		rows--
		return rows > 0
	})
	return err == nil && rows > 0
}

// changesByScan needs no log, which a large failover overruns, and a region that has just opened lacks. The rows' own versions tell.
func (v *View) changesByScan(keys region.Range, after uint64, add func(Row) (full bool)) (News, error) {
	var rows []Row
	err := v.Scan(keys, false, func(row Row) bool {
		if row.Version > after {
			rows = append(rows, row)
		}
		return len(rows) <= maxChangedRows
	})
	if err != nil || len(rows) > maxChangedRows {
		return News{Version: v.clock, Behind: true}, err
	}
	// The parents of a merge may have used the same versions, so a reply cannot end among them.
	slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Compare(a.Version, b.Version) })
	news := News{Version: v.clock, Deleted: v.lastDelete > after}
	for i, row := range rows {
		if add(row) && i+1 < len(rows) && rows[i+1].Version > row.Version {
			news.Version = row.Version
			break
		}
	}
	return news, nil
}

// Changed returns a channel that is closed when any region of an index is next written, recovered
// or closed here. Take it before reading. Waiting on it holds up nobody.
func (e *Engine) Changed() <-chan struct{} { return e.indexChanged.Next() }

// Announce wakes those who wait on [Engine.Changed], if the table is an index.
func (e *Engine) Announce(table string) {
	if region.IsIndex(table) {
		e.indexChanged.Notify()
	}
}
