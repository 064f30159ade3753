package shard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/region"
)

// maxListings bounds how often a replay starts again because files changed under it.
const maxListings = 8

// A replica is a State and its place in the journal. Owners and followers recover through it alike.
type replica[R any] struct {
	shardDir
	config Config
	state  State[R]

	loaded   bool // the state is base and then the journal, up to at
	base     base
	at       position
	backlog  backlog
	passed   uint64 // a newer image than base, which was damaged
	finished bool   // the last entry is the retire entry

	// These are as the latest claim found them.
	foundDamage bool
	past        past
	ends        []end
	images      []uint64
	files       int // of the journal, past the base
}

// untidy is [Shard.Untidy].
func (r *replica[R]) untidy() bool { return r.passed > 0 || r.files > maxClaimFiles }

// A backlog is the journal since an image.
type backlog struct{ entries, batches, bytes int64 }

// takeOver claims the shard, reads it to its end, and returns the journal ready for writing.
func (r *replica[R]) takeOver(ctx context.Context, owner claim, checks []ClaimCheck) (journal, error) {
	j := newJournal(r.shardDir, owner)
	if o, ok := j.(*objectJournal); ok {
		o.replayed = r.at.id
	}
	var earlier past
	var witnessed bool
	var checking errgroup.Group
	files, err := j.claim(ctx, sync.OnceFunc(func() {
		// An owner that was cut off before its first write may claim a shard after its table is dropped.
		// Drop records the drop and then lists the shards; this claims and then looks for that record.
		// So either Drop finds the claim and fences it, or the claim fails here.
		checking.Go(func() (err error) {
			earlier, err = pastOf(ctx, r.store, r.region.UID)
			return err
		})
		checking.Go(func() (err error) {
			witnessed, err = r.witnessed(ctx)
			return err
		})
		for _, check := range checks {
			checking.Go(func() error { return check(ctx) })
		}
	}))
	switch objection := checking.Wait(); {
	case err != nil:
		return nil, err
	case earlier.dropped >= owner.epoch:
		return nil, r.dropped()
	case objection != nil:
		return nil, objection
	}
	r.passed, r.past = 0, earlier
	files, err = r.catchUp(ctx, j, files, func(files listing) error { return r.held(files, owner) })
	if err != nil {
		return nil, err
	}
	if r.at.torn > 0 {
		r.config.Log.Warn("cutting off a torn write, which was not noted as acknowledged", "file", newest(files.journal).name(), "after_entry", r.at.id, "bytes", r.at.torn)
	}
	r.ends, r.images, r.files = files.ends, files.images, files.journalAfter(r.base.id)
	if err := j.resume(ctx, files, r.at); errors.Is(err, fs.ErrExist) {
		return nil, r.fenced()
	} else if err != nil {
		return nil, err
	}
	r.at = position{id: r.at.id} // lets go of the bytes that were read
	if r.finished {
		if err := r.publishRetired(ctx, owner, r.at.id); err != nil {
			return nil, err
		}
		return nil, r.retired()
	}
	if !witnessed {
		if err := r.writeWitness(ctx); err != nil {
			return nil, err
		}
	}
	return j, nil
}

// catchUp brings the state to the end of the journal. A file that another process has just trimmed
// looks like damage, so damage counts only if the listing has stood still. check sees each new one.
func (r *replica[R]) catchUp(ctx context.Context, j journal, files listing, check func(listing) error) (listing, error) {
	for attempt := 1; ; attempt++ {
		err := r.advance(ctx, j, files)
		if !errors.Is(err, region.ErrDamaged) || attempt == maxListings {
			return files, err
		}
		fresh, listErr := r.list(ctx)
		if listErr != nil {
			return files, listErr
		}
		if err := check(fresh); err != nil {
			return files, err
		}
		if slices.Equal(fresh.names, files.names) {
			return files, err
		}
		files = fresh
	}
}

// advance keeps the state only if it rests on the newest image: an older one's chunks may be
// deleted at any time, and the next checkpoint would name them.
func (r *replica[R]) advance(ctx context.Context, j journal, files listing) error {
	if err := r.checkWitness(ctx, files); err != nil {
		return err
	}
	id := newest(files.images)
	if r.loaded && (r.base.exists == (len(files.images) > 0) && r.base.id == id || r.passed > 0 && r.passed == id) {
		err := r.replay(ctx, j, files)
		if !errors.Is(err, errDiverged) && !errors.Is(err, region.ErrDamaged) {
			return err
		}
	}
	damage, err := r.load(ctx, files)
	if err == nil {
		err = r.replay(ctx, j, files)
	}
	switch {
	case damage != nil && errors.Is(err, region.ErrDamaged):
		r.loaded = false
		return region.Errorf(region.ErrDamaged, "%v, and nothing older can stand in for it", damage)
	case damage != nil && err == nil:
		r.passed = id
		r.config.Log.Warn("recovered without the newest image", "error", damage)
	}
	return err
}

// load loads the newest good image, or the empty state. It also returns the damage that it passed over.
func (r *replica[R]) load(ctx context.Context, files listing) (damage, err error) {
	r.loaded, r.passed, r.finished, r.backlog = false, 0, false, backlog{}
	for _, id := range slices.Backward(files.images) {
		im, err := r.readImage(ctx, id)
		if err == nil {
			err = r.state.Load(ctx, im)
		}
		if err == nil {
			r.loaded, r.base, r.at = true, baseOf(im), position{id: id}
			return damage, nil
		}
		damage = cmp.Or(damage, err)
		if !errors.Is(err, region.ErrDamaged) || id == 0 {
			return damage, err
		}
	}
	if err := r.state.Load(ctx, Image{Region: r.region}); err != nil {
		return damage, err
	}
	r.loaded, r.base, r.at = true, base{}, position{}
	return damage, nil
}

func (r *replica[R]) replay(ctx context.Context, j journal, files listing) error {
	if err := j.read(ctx, files, &r.at, func(b batch) error { return r.apply(b, func(int, R) {}) }); err != nil {
		return err
	}
	switch id, acknowledged := newest(files.images), newest(files.ends).id; {
	case r.at.id < acknowledged && len(files.journal) > 0:
		return r.damaged(newest(files.journal).name(),
			fmt.Errorf("is damaged, or a later file is missing: the journal ends at entry %d, and %d was acknowledged", r.at.id, acknowledged))
	case max(id, acknowledged) > 0 && len(files.journal) == 0:
		return r.damaged("journal.*", errMissing)
	case r.at.id < id || r.at.segment != file{} && r.at.last.next() <= id:
		return r.damaged(newest(files.journal).name(), fmt.Errorf("is damaged: it ends before entry %d, which an image holds", id))
	}
	return nil
}

// apply passes a batch to the state, and each result to yield.
func (r *replica[R]) apply(b batch, yield func(int, R)) error {
	if state, ok := r.state.(Batched); ok {
		state.BeginBatch()
		defer state.EndBatch()
	}
	for i, e := range b.entries {
		var err error
		switch {
		case e.op < opRetire:
			var result R
			result, err = r.state.Apply(e.op, e.data)
			yield(i, result)
		case e.op == opRetire:
			r.finished = true
		case e.op != opSkip:
			err = errNewerFormat
		}
		if err != nil {
			r.loaded = false
			return fmt.Errorf("%s: entry %d: %w", r.shardDir, b.first+uint64(i), err)
		}
		r.backlog.bytes += int64(len(e.data))
	}
	r.backlog.entries += int64(len(b.entries))
	r.backlog.batches++
	return nil
}
