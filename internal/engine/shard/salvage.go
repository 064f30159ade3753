package shard

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// spareIDs is more entries than any one file of a journal holds.
const spareIDs = 100_000_000

// Remains says how much of a shard can still be read.
type Remains struct {
	// Damage names each file that is in the way. There is none if the shard recovers.
	Damage []string
	// Found says that anything is good. If so it is the state after entry JournalID, which rests on
	// the image ImageID, or on none if that is 0.
	Found              bool
	ImageID, JournalID uint64
	// Holes are the keys of the chunks that the image has had to do without.
	Holes []region.Range
	// Later is what the journal has after JournalID, and what it has lost. It is empty if there is no damage.
	Later []Span
	// FreeID is a journal id that the shard cannot have reached, for [Replace].
	FreeID uint64
}

// Salvage reads what is good of a shard, and changes nothing in it. It makes of that a sound shard
// of the same region in scratch, claimed at epoch 1, whose chunks have the names that they had.
//
// What is good is the newest whole image and the journal up to the first damage: a state that the
// region once had, or might have had. Failing that it is the sound chunks of the newest image. Entries
// beyond that may mean something else over other rows, so they are only handed to the caller.
func Salvage(ctx context.Context, s store.Store, r region.Region, scratch store.Store) (Remains, error) {
	t := &recorder{store: s, scratch: scratch}
	from := newReplica(Config{Store: s, Region: r}, t)
	j := newJournal(from.shardDir, claim{})
	files, err := from.list(ctx)
	if err == nil {
		files, err = from.catchUp(ctx, j, files, func(listing) error { return nil })
	}
	if err == nil && files.retired { // Successors need its last image, and nothing can stand in for that.
		_, _, err = Retired(ctx, s, r)
	}
	left := Remains{Found: true, FreeID: files.freeID()}
	if errors.Is(err, region.ErrDamaged) {
		cause := err
		if left.Found, err = readUpToDamage(ctx, &from, j, files); err == nil && !left.Found {
			left.Found, left.Holes, err = t.loadInPart(ctx, from.shardDir, files)
		}
		if left.Damage = t.damage; !slices.ContainsFunc(t.damage, func(d string) bool { return strings.Contains(cause.Error(), d) }) {
			left.Damage = append(left.Damage, cause.Error())
		}
	}
	if err != nil {
		return Remains{}, withKind(err)
	}
	left.ImageID, left.JournalID = t.image.ID, t.image.ID
	if len(left.Holes) == 0 {
		left.JournalID = max(from.at.id, t.image.ID)
	}
	if len(left.Damage) > 0 {
		if left.Later, err = from.spansAfter(ctx, files, left.JournalID); err != nil {
			return Remains{}, withKind(err)
		}
	}
	return left, t.replayInto(ctx, r)
}

func (l listing) freeID() uint64 {
	highest := max(newest(l.images), newest(l.ends).id)
	for _, f := range l.journal {
		highest = max(highest, f.first)
	}
	return (highest/spareIDs + 2) * spareIDs
}

// readUpToDamage loads the newest whole image, replays what it can, and reports whether it got anything.
func readUpToDamage(ctx context.Context, r *replica[struct{}], j journal, files listing) (found bool, err error) {
	if _, err := r.load(ctx, files); err != nil {
		r.at = position{}
		return false, unlessDamage(err)
	}
	// A chain of segments is found from its end. If that is lost, an earlier segment is taken for the
	// end: all that it can hold beyond the true journal is a write whose outcome was unknown.
	_, chained := j.(*segments)
	for files.tips = nil; len(files.journal) > 0; files.journal = files.journal[:len(files.journal)-1] {
		r.at = position{id: r.base.id}
		err = j.read(ctx, files, &r.at, func(b batch) error { return r.apply(b, func(int, struct{}) {}) })
		if !chained || r.at.id > r.base.id || !errors.Is(err, region.ErrDamaged) {
			break
		}
	}
	return r.base.exists || r.at.id > 0, unlessDamage(err)
}
