package shard

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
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
	// LastID is the last entry of which there is any trace.
	LastID uint64
	// FreeID is a journal id that the shard cannot have reached, for [Replace].
	FreeID uint64
}

// Salvage reads what is good of a shard, and changes nothing in it. It makes of that a sound shard
// of the same region in scratch, claimed at epoch 1, whose chunks have the names that they had.
//
// What is good is the newest whole image and the journal up to the first damage: a state that the
// region once had, or might have had. Failing that it is the sound chunks of the newest image, and
// no journal, since entries mean something else over other rows.
func Salvage(ctx context.Context, s store.Store, r region.Region, scratch store.Store) (Remains, error) {
	t := &tape{store: s, scratch: scratch}
	from := newReplica(Config{Store: s, Region: r}, t)
	j := newJournal(from.home, claim{})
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
			left.Found, left.Holes, err = t.loadInPart(ctx, from.home, files)
		}
		if left.Damage = t.damage; !slices.ContainsFunc(t.damage, func(d string) bool { return strings.Contains(cause.Error(), d) }) {
			left.Damage = append(left.Damage, cause.Error())
		}
		left.LastID = from.lastID(ctx, files)
	}
	if err != nil {
		return Remains{}, withKind(err)
	}
	left.ImageID, left.JournalID = t.image.ID, t.image.ID
	if len(left.Holes) == 0 {
		left.JournalID = max(from.at.id, t.image.ID)
	}
	return left, t.replayInto(ctx, r)
}

func (l listing) freeID() uint64 {
	highest := newest(l.images)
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

func unlessDamage(err error) error {
	if errors.Is(err, region.ErrDamaged) {
		return nil
	}
	return err
}

// lastID looks past the damage, only to tell an operator how much is lost.
func (h home) lastID(ctx context.Context, files listing) uint64 {
	last := newest(files.images)
	if len(files.journal) == 0 {
		return last
	}
	tail := newest(files.journal)
	last = max(last, tail.first-1)
	data, _ := h.get(ctx, tail.name())
	head, _, err := decodeHeader(data)
	for at := 0; err == nil && at >= 0 && len(data) > 0; at = bytes.Index(data, []byte(batchMagic)) {
		b, size := decodeBatch(data[at:], head.salt)
		if data = data[at+max(size, 1):]; size > 0 {
			last = max(last, b.next()-1)
		}
	}
	return last
}

// A tape is a [State] that understands nothing: it copies an image's chunks, and records entries.
type tape struct {
	store, scratch store.Store

	image   Image
	entries []entry
	damage  []string
}

func (t *tape) Load(ctx context.Context, im Image) error {
	t.image, t.entries = Image{}, nil
	var damage error
	for _, c := range im.Chunks {
		err := t.copyChunk(ctx, c)
		if unlessDamage(err) != nil {
			return err
		}
		damage = cmp.Or(damage, err)
	}
	if damage == nil {
		t.image = im
	}
	return damage
}

func (t *tape) copyChunk(ctx context.Context, c Chunk) error {
	data, err := ReadChunk(ctx, t.store, c)
	if err != nil {
		return t.note(err)
	}
	return unlessExists(t.scratch.Create(ctx, c.Name, data))
}

func (t *tape) note(err error) error {
	if errors.Is(err, region.ErrDamaged) && !slices.Contains(t.damage, err.Error()) {
		t.damage = append(t.damage, err.Error())
	}
	return err
}

func unlessExists(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// loadInPart loads the sound chunks of the newest image that can be read.
func (t *tape) loadInPart(ctx context.Context, h home, files listing) (found bool, holes []region.Range, err error) {
	t.image, t.entries = Image{}, nil
	for _, id := range slices.Backward(files.images) {
		im, err := h.readImage(ctx, id)
		if errors.Is(t.note(err), region.ErrDamaged) {
			continue
		} else if err != nil {
			return false, nil, err
		}
		chunks := im.Chunks
		im.Chunks = nil
		for _, c := range chunks {
			if err := t.copyChunk(ctx, c); err == nil {
				im.Chunks = append(im.Chunks, c)
			} else if unlessDamage(err) != nil {
				return false, nil, err
			} else if !slices.Contains(holes, c.Range) {
				holes = append(holes, c.Range)
			}
		}
		t.image = im
		return len(im.Chunks) > 0, holes, nil
	}
	return false, nil, nil
}

func (t *tape) Apply(op Op, data []byte) (struct{}, error) {
	t.entries = append(t.entries, entry{op, data})
	return struct{}{}, nil
}

// Snapshot is never called: no shard is opened on a tape.
func (*tape) Snapshot() Snapshot { return nil }

// replayInto writes the image and the entries as a shard in scratch.
func (t *tape) replayInto(ctx context.Context, r region.Region) error {
	h := homeOf(t.scratch, r)
	if err := h.writeImage(ctx, Image{Region: r, Contents: t.image.Contents}); err != nil {
		return err
	}
	j := newJournal(h, claim{epoch: 1, claimant: mender})
	files, err := j.claim(ctx)
	if err == nil {
		err = j.resume(ctx, files, position{})
	}
	const batchEntries = 64
	b := batch{first: 1}
	for b.entries = range slices.Chunk(t.entries, batchEntries) {
		if err == nil {
			err = j.write(ctx, b)
		}
		b.first = b.next()
	}
	return err
}
