// Package wakeup keeps the flags that tell a region's next owner that it may have alarms. Without one,
// nobody reads a region until it is asked for.
//
//	wakeups/<table uid>/<region hash>/<epoch>.<random>     an empty file
//
// A flag is durable before the alarm that needs it. An owner makes one of its own, whatever it has
// inherited, and deletes none of a higher epoch. So a deposed owner, or a late delete, leaves no alarm unflagged.
package wakeup

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

func tableDir(uid string) string { return "wakeups/" + uid }

// A Flag is one file.
type Flag struct {
	Name  string
	Epoch uint64
}

// Set makes a flag.
func Set(ctx context.Context, s store.Store, r region.Region, epoch uint64) (Flag, error) {
	m := Flag{fmt.Sprintf("%s/%s/%d.%d", tableDir(r.UID), r.Hash(), epoch, rand.Uint64()), epoch}
	return m, unavailable(s.Create(ctx, m.Name, nil))
}

// Of returns a region's flags.
func Of(ctx context.Context, s store.Store, r region.Region) ([]Flag, error) {
	return list(ctx, s, tableDir(r.UID)+"/"+r.Hash())
}

func list(ctx context.Context, s store.Store, dir string) (flags []Flag, err error) {
	names, err := s.List(ctx, dir)
	for _, name := range names {
		number, _, _ := strings.Cut(name, ".")
		if epoch, err := strconv.ParseUint(number, 10, 64); err == nil {
			flags = append(flags, Flag{dir + "/" + name, epoch})
		}
	}
	return flags, unavailable(err)
}

// Flagged returns the hashes of a table's regions that have a flag.
func Flagged(ctx context.Context, s store.Store, uid string) (map[string]bool, error) {
	dirs, err := s.List(ctx, tableDir(uid))
	hashes := map[string]bool{}
	for _, dir := range dirs {
		hashes[strings.TrimSuffix(dir, "/")] = true
	}
	return hashes, unavailable(err)
}

// Clear deletes flags.
func Clear(ctx context.Context, s store.Store, flags ...Flag) error {
	if len(flags) == 0 {
		return nil
	}
	names := make([]string, len(flags))
	for i, m := range flags {
		names[i] = m.Name
	}
	return unavailable(s.Delete(ctx, names...))
}

// Forget deletes the flags of a region that is gone for good.
func Forget(ctx context.Context, s store.Store, uid, hash string) error {
	if !objectrow.Holds(uid) {
		return nil
	}
	dir := tableDir(uid) + "/" + hash
	defer store.Prune(s, dir)
	flags, err := list(ctx, s, dir)
	return cmp.Or(err, Clear(ctx, s, flags...))
}

// Drop deletes the flags of a table. It leaves the table's own directory, which a restore may use again.
func Drop(ctx context.Context, s store.Store, uid string) error {
	const atOnce = 16
	if !objectrow.Holds(uid) {
		return nil
	}
	hashes, err := Flagged(ctx, s, uid)
	var group errgroup.Group
	group.SetLimit(atOnce)
	for hash := range hashes {
		group.Go(func() error { return Forget(ctx, s, uid, hash) })
	}
	return cmp.Or(group.Wait(), err)
}

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return region.Errorf(region.ErrUnavailable, "the flags of regions with alarms: %v", err)
}
