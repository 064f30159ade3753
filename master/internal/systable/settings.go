package systable

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/region"
)

// Settings is the master's copy of the tables' own settings.
type Settings struct {
	tables *Tables
	stale  wait.Signal
	byName atomic.Pointer[map[string]*wire.TableSettings] // only those that matter to servers
	byUID  atomic.Pointer[map[string]*wire.TableSettings]
}

// NewSettings returns a copy that is kept while [Settings.Run] runs.
func NewSettings(tables *Tables) *Settings {
	return &Settings{tables: tables}
}

// All returns them by uid, and whether they have been read yet. The caller must not change them.
func (s *Settings) All() (map[string]*wire.TableSettings, bool) {
	if all := s.byUID.Load(); all != nil {
		return *all, true
	}
	return nil, false
}

// ForServers returns, by the names of tables, the settings that servers act on.
func (s *Settings) ForServers() (caps map[string]float64, commitMillis map[string]uint32) {
	caps, commitMillis = map[string]float64{}, map[string]uint32{}
	if named := s.byName.Load(); named != nil {
		for name, settings := range *named {
			if settings.GetMaxRate() > 0 {
				caps[name] = settings.GetMaxRate()
			}
			if settings.GetCommitIntervalMillis() > 0 {
				commitMillis[name] = settings.GetCommitIntervalMillis()
			}
		}
	}
	return caps, commitMillis
}

// Read returns a table's settings as the catalog has them now.
func (s *Settings) Read(ctx context.Context, uid string) (*wire.TableSettings, error) {
	columns, _, err := s.tables.CatalogRow(ctx, catalog.SettingsKey(uid))
	if err != nil {
		return nil, err
	}
	return catalog.DecodeSettings(columns)
}

// Changed has them read again.
func (s *Settings) Changed() { s.stale.Notify() }

// Run reads them, and again after each change, until ctx ends.
func (s *Settings) Run(ctx context.Context) {
	load := func() error { return s.load(ctx) }
	for stale := s.stale.Next(); job.RetryUntilDone(ctx, load) == nil; stale = s.stale.Next() {
		select {
		case <-stale:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Settings) load(ctx context.Context) error {
	all, keys := map[string]*wire.TableSettings{}, catalog.AllSettings()
	for row, err := range s.tables.Scan(ctx, region.CatalogTable, keys) {
		if err == nil {
			all[strings.TrimPrefix(row.Key, keys.Start)], err = catalog.DecodeSettings(row.Columns)
		}
		if err != nil {
			return err
		}
	}
	s.byUID.Store(&all)
	return s.loadNames(ctx, all)
}

func (s *Settings) loadNames(ctx context.Context, all map[string]*wire.TableSettings) error {
	named := map[string]*wire.TableSettings{}
	matters := func(s *wire.TableSettings) bool { return s.GetMaxRate() > 0 || s.GetCommitIntervalMillis() > 0 }
	if slices.ContainsFunc(slices.Collect(maps.Values(all)), matters) {
		for row, err := range s.tables.Scan(ctx, region.CatalogTable, catalog.Entries("")) {
			if err != nil {
				return err
			}
			if e, err := catalog.Decode(row.Key, row.Columns); err == nil && matters(all[e.UID]) {
				named[e.Name] = all[e.UID]
			}
		}
	}
	s.byName.Store(&named)
	return nil
}
