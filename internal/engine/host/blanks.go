package host

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/region"
)

// Once a store has been emptied, it cannot tell which regions were never written, and one such region that nobody
// had read would fail the savepoint that rescues its table. So a server finds out soon after it is given them.

const (
	// blanksAfter lets the regions of one change gather, so that one listing does for all those of a table.
	blanksAfter = 2 * time.Second
	// blanksTimeout is far below restAfter, so no region can be written and put to rest during a listing.
	blanksTimeout = 30 * time.Second
	// So few regions of a table are asked about one by one, as its listing may be long.
	fewBlanks = 4
)

// noteOpened does not wait. A region that finds no room is left to its first read.
func (h *Host) noteOpened(route region.Route) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.opened) < maxResting {
		h.opened = append(h.opened, route)
		wait.Wake(h.anyOpened)
	}
}

func (h *Host) keepFindingBlanks() {
	for {
		select {
		case <-h.anyOpened:
		case <-h.ctx.Done():
			return
		}
		if wait.Sleep(h.ctx, blanksAfter) != nil {
			return
		}
		h.mu.Lock()
		opened := h.opened
		h.opened = nil
		h.mu.Unlock()
		var uids []string
		byUID := map[string][]region.Route{}
		for _, route := range opened {
			if h.hosted(route) != nil {
				continue
			}
			if byUID[route.UID] == nil {
				uids = append(uids, route.UID)
			}
			byUID[route.UID] = append(byUID[route.UID], route)
		}
		for _, uid := range uids {
			h.findBlanks(uid, byUID[uid])
		}
	}
}

// findBlanks remembers which of a table's regions have no files. What it fails to learn is left to their first reads.
func (h *Host) findBlanks(uid string, routes []region.Route) {
	ctx, cancel := context.WithTimeout(h.ctx, blanksTimeout)
	defer cancel()
	if len(routes) <= fewBlanks {
		for _, route := range routes {
			// The shard of a region that has been written is left alone until its first use.
			if written, err := shard.Witnessed(ctx, h.shard.Store, route.Region); err == nil && !written {
				_, _ = h.blank(ctx, route)
			}
		}
		return
	}
	written, err := shard.Written(ctx, h.shard.Store, uid)
	if err != nil || h.owner.CheckStore(ctx) != nil {
		return
	}
	for _, route := range routes {
		if h.resting.Len() < maxResting && !written[route.Hash()] && h.hosted(route) == nil {
			h.resting.ContainsOrAdd(assignment{route.Region, route.Epoch}, rest{blank: true})
		}
	}
}
