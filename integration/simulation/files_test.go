package simulation

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// files returns the bytes of each file below a directory of the store, by name.
func (s *scene) files(dir string) map[string][]byte {
	found := map[string][]byte{}
	names, err := s.disk.List(s.ctx, dir)
	s.must(err)
	for _, name := range names {
		if name = path.Join(dir, name) + name[len(strings.TrimSuffix(name, "/")):]; strings.HasSuffix(name, "/") {
			maps.Copy(found, s.files(name))
		} else if data, err := s.disk.Get(s.ctx, name); err == nil { // Otherwise it has just been trimmed.
			found[name] = data
		}
	}
	return found
}

func (s *scene) tableDir(table string) string { return "shards/" + s.route(table, "").UID }

// named returns the files below a directory whose base names begin so, in order.
func (s *scene) named(dir, prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.files(dir))), func(name string) bool { return !strings.HasPrefix(path.Base(name), prefix) })
}

func (s *scene) bytesIn(dir string) (total int) {
	for _, data := range s.files(dir) {
		total += len(data)
	}
	return total
}

// edit replaces a file by what change makes of it, or by nothing if that is nil.
func (s *scene) edit(name string, change func([]byte) []byte) {
	data, err := s.disk.Get(s.ctx, name)
	s.must(errors.Join(err, s.disk.Delete(s.ctx, name)))
	if data = change(data); data != nil {
		s.must(s.disk.Create(s.ctx, name, data))
	}
}

func deleted([]byte) []byte { return nil }

func flipMiddle(data []byte) []byte {
	data[len(data)/2] ^= 8
	return data
}

func (s *scene) tapStore(hook func(*process, store.Call) error) { s.onStore.Store(&hook) }

// countCalls counts the calls to the store that keep accepts, from now on.
func (s *scene) countCalls(keep func(*process, store.Call) bool) *atomic.Int64 {
	var calls atomic.Int64
	s.tapStore(func(p *process, c store.Call) error {
		if !c.Done && keep(p, c) {
			calls.Add(1)
		}
		return nil
	})
	return &calls
}

func (s *scene) killAll() {
	for _, p := range s.all() {
		p.kill()
	}
	time.Sleep(2 * s.session())
}

// expectFaults fails unless a check finds just so many faults of each kind.
func (s *scene) expectFaults(check func(context.Context) ([]client.Fault, error), want map[string]int) {
	s.t.Helper()
	faults, err := check(s.ctx)
	s.must(err)
	got := map[string]int{}
	for _, f := range faults {
		got[f.Kind]++
	}
	if !maps.Equal(got, want) {
		s.t.Fatalf("check found %+v, want %v", faults, want)
	}
}

func (s *scene) countRows() (n int) {
	s.t.Helper()
	for _, err := range s.rows.Scan(s.ctx, region.Range{}) {
		s.must(err)
		n++
	}
	return n
}
