// Package identity keeps a mistyped store or ZooKeeper address from emptying or taking over a cluster.
//
// A store says which cluster it is, and which coordinator it belongs to; ZooKeeper holds a stamp
// that repeats both. Each is one line of JSON:
//
//	store      cluster                   see package format
//	store      coordinator/<generation>  {"address": "zk://HOSTS/PATH" or "standalone"}; the highest counts
//	ZooKeeper  PATH/cluster              {"id": ID, "generation": N}
//
// They are written in that order and read in the opposite one, so a process that races with another
// never sees a later record without the earlier. The rules:
//
//   - A stamp with another id than the store's, or beside a store with none, is refused.
//   - A stamp of the store's generation is admitted, however the address is spelled.
//   - A missing or older stamp is put right only if ZooKeeper's address matches the store's latest record.
//   - Adopting records a new address under the next generation, which outdates every earlier stamp.
package identity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/format"
	"github.com/rootmeta/rootmeta/region"
)

const (
	standalone = "standalone"

	maxLooks = 16
	// A process at an unrecorded address waits this long for another, started with it, to stamp it.
	stampWait = 2 * time.Second
	stampPoll = 100 * time.Millisecond
)

var (
	// errChanged asks for another look, after a write by this process or by another.
	errChanged   = errors.New("the cluster's identity keeps changing")
	errElsewhere = errors.New("the store belongs to another coordinator")
)

// A Stamp is where ZooKeeper keeps its copy of the identity.
type Stamp interface {
	// Address returns the ensemble and the path, in canonical form.
	Address() string
	// Read returns nil if there is no stamp.
	Read(ctx context.Context) ([]byte, error)
	// Swap writes the stamp if it still holds old, and reports whether it did.
	Swap(ctx context.Context, old, stamp []byte) (bool, error)
}

type stampRecord struct {
	ID         string `json:"id"`
	Generation uint64 `json:"generation"`
}

// A Guard admits one process to its cluster, again and again. It is not safe for concurrent use.
type Guard struct {
	store store.Store
	adopt bool
	id    string   // of the cluster, once admitted
	made  []string // the files that it wrote to found a cluster, until it is admitted
}

// NewGuard returns the guard of a process. If adopt is set, its first admission moves the store to
// that ZooKeeper. Later ones do not, or it would take the store back from the next adopter.
func NewGuard(s store.Store, adopt bool) *Guard {
	return &Guard{store: s, adopt: adopt}
}

// Admit checks that the store and ZooKeeper belong together, and founds a cluster if both are
// empty. A refusal is [region.ErrInvalid] or [region.ErrDamaged], and leaves both as they were.
func (g *Guard) Admit(ctx context.Context, stamp Stamp) error {
	looks, giveUp := 0, time.Now().Add(stampWait)
	for {
		err := g.try(ctx, stamp)
		switch {
		case err == nil:
			g.adopt, g.made = false, nil
			return nil
		case errors.Is(err, errChanged) && looks < maxLooks:
			looks++
		case errors.Is(err, errElsewhere) && time.Now().Before(giveUp):
			if err := wait.Sleep(ctx, stampPoll); err != nil {
				return err
			}
		default:
			return err
		}
	}
}

func (g *Guard) try(ctx context.Context, stamp Stamp) error {
	address := stamp.Address()
	raw, err := stamp.Read(ctx)
	if err != nil {
		return err
	}
	var stamped stampRecord
	if raw != nil && (json.Unmarshal(raw, &stamped) != nil || stamped.ID == "") {
		return region.Errorf(region.ErrInvalid, "%s/cluster was not written by rootmeta: choose another path in --zk", address)
	}
	stored, err := read(ctx, g.store)
	if err != nil {
		return err
	}
	if err := g.refuse(stored, stamped, address); err != nil {
		return errors.Join(err, g.undo(ctx, stored))
	}

	switch {
	case stored.id == "":
		return g.wrote(format.File, found(ctx, g.store))
	case stored.generation == 0 || g.adopt && stored.address != address:
		return g.wrote(coordinatorFile(stored.generation+1), record(ctx, g.store, stored.generation+1, address))
	case stamped.Generation == stored.generation:
		g.id = stored.id
		return nil
	case stored.address != address:
		return elsewhere(g.store, stored, address)
	}
	fresh, err := json.Marshal(stampRecord{stored.id, stored.generation})
	if err != nil {
		return err
	}
	if _, err := stamp.Swap(ctx, raw, fresh); err != nil {
		return err
	}
	return errChanged // Whoever won, look again.
}

// refuse returns the mismatches that adopting does not mend.
func (g *Guard) refuse(stored identity, stamped stampRecord, address string) error {
	location := region.Escape(g.store.String())
	switch {
	case g.id != "" && stored.id != g.id:
		return region.Errorf(region.ErrInvalid, "store %s no longer holds cluster %s: it was emptied or replaced while this process ran", location, g.id)
	case stamped.ID == "":
		return nil
	case stored.id == "":
		return region.Errorf(region.ErrInvalid, "store %s holds no cluster, but %s belongs to cluster %s: check --store, or give a new cluster its own path in --zk",
			location, address, region.Escape(stamped.ID))
	case stored.id != stamped.ID:
		return region.Errorf(region.ErrInvalid, "store %s holds cluster %s, but %s belongs to cluster %s: check --store and --zk",
			location, stored.id, address, region.Escape(stamped.ID))
	case stamped.Generation > stored.generation:
		return region.Errorf(region.ErrInvalid, "store %s is an older copy of the one that %s belongs to: check --store, or adopt it under an empty path in --zk",
			location, address)
	}
	return nil
}

// wrote notes a file that founds a cluster, and asks for another look.
func (g *Guard) wrote(name string, err error) error {
	if err != nil {
		return err
	}
	if name == format.File || len(g.made) == 1 && name == coordinatorFile(1) {
		g.made = append(g.made, name)
	}
	return errChanged
}

// undo takes back the founding of a cluster that lost its ZooKeeper path to another. Nobody can have
// been admitted to the store, since it names that path.
func (g *Guard) undo(ctx context.Context, stored identity) error {
	if len(g.made) == 0 || stored.generation != uint64(len(g.made)-1) {
		return nil
	}
	for len(g.made) > 0 {
		last := len(g.made) - 1
		if err := g.store.Delete(ctx, g.made[last]); err != nil {
			return err
		}
		g.made = g.made[:last]
	}
	return nil
}

func elsewhere(s store.Store, stored identity, address string) error {
	return &region.Error{
		Kind: errors.Join(region.ErrInvalid, errElsewhere),
		Message: fmt.Sprintf("store %s belongs to %s, not to %s: check --zk, or stop the cluster and move it with `rootmeta master --adopt`",
			region.Escape(s.String()), region.Escape(stored.address), address),
	}
}

// Coordinator returns the address of the ZooKeeper that a store belongs to, or "standalone", or nothing if it is new.
func Coordinator(ctx context.Context, s store.Store) (string, error) {
	stored, err := read(ctx, s)
	return stored.address, err
}

// Standalone admits a process that has no ZooKeeper and holds the store's exclusive lock. A store that belongs
// to a ZooKeeper is refused unless adopt is set. Adopting is recorded, so that a copy which has gone its own way
// cannot later pass for the original.
func Standalone(ctx context.Context, s store.Store, adopt bool) error {
	for range maxLooks {
		stored, err := read(ctx, s)
		switch {
		case err != nil:
		case stored.id == "":
			err = found(ctx, s)
		case stored.address != standalone && stored.generation > 0 && !adopt:
			err = region.Errorf(region.ErrInvalid, "store %s belongs to the cluster at %s: check --data, or take it with --adopt",
				region.Escape(s.String()), region.Escape(stored.address))
		case stored.address != standalone:
			err = record(ctx, s, stored.generation+1, standalone)
		default:
			return nil
		}
		if err != nil && !errors.Is(err, errChanged) {
			return err
		}
	}
	return errChanged
}
