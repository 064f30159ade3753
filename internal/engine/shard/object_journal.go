package shard

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
)

const (
	// maxClaimAttempts bounds the chase after an owner that is still writing.
	maxClaimAttempts = 32
	// A replay fetches at once as many objects as would fill readAheadBytes, going by the largest so far.
	minReadAhead, maxReadAhead = 16, 256
	readAheadBytes             = 16 << 20
)

// On S3, the operations of a shard make these requests. One listing or deletion covers 1,000 files.
//
//	                    PUT                    GET                               LIST  DELETE
//	a batch             1
//	noting the end      1                                                              1
//	has it any files?                          2, if it has none                 1
//	open                2; the first time, 3   3, and the state                  3
//	scrub                                      the state                         1 (*)
//	checkpoint          1, and each new chunk  the last one's new chunks         1     1
//	retire              3, and each new chunk
//	make a successor    2                      3                                 1
//	a follower's poll                          each new journal object           1
//
// The state is the image, its chunks, and each journal object since. Reads and idle regions make no request.
// (*) And one for each directory that has its chunks.

// objectJournal is the journal on a store whose files cannot grow.
//
// Each object holds one batch or, as a fence, none, and decides the name of the next: its first id
// moves on by the entries, and its serial counts the fences at that id. An object is created only
// if absent, so to claim the shard is to take the owner's next name.
//
// Trimming frees names, so a create that succeeds proves nothing by itself. Three rules make it safe:
//
//   - A claimer lists the shard again, and accepts its fence only if no object follows it. Otherwise
//     B could find the tail and pause, A write on, checkpoint and trim, and B put its fence in the
//     trimmed gap, where it stops nobody.
//   - A fence stays for as long as an owner may run into it. Otherwise A could pause, B fence it and
//     trim the fence, and A wake, find its next name free, and acknowledge a write that nobody reads.
//     The claim file is made before the fence and names it, which tells the trimmer to leave it. If A
//     has noted that it closed, it will not wake, and the claim names no fence.
//   - After a write fails, its owner claims again before it writes another batch. Otherwise A could
//     lose the reply to a write, B read and trim that object, and A use the name for other entries.
//
// An owner that writes without pause can outrun a claimer, which then reports that the shard is unavailable.
// That ends, because a server takes no write once it has found the notice of its death or lost touch with the store.
type objectJournal struct {
	shardDir
	owner claim
	next  file
	// known holds the last objects that a claim has read or written, for the replay that follows it.
	known map[file]object
	// replayed is the last entry that the claimant has already.
	replayed uint64
}

func (j *objectJournal) claim(ctx context.Context, shows func()) (listing, error) {
	files, err := j.list(ctx)
	if err != nil {
		return listing{}, err
	}
	for range maxClaimAttempts {
		if err := j.claimable(files, j.owner); err != nil {
			return listing{}, err
		}
		fence, bidErr := j.bid(ctx, files)
		if bidErr == nil {
			shows()
		}
		last := newest(files.journal)
		if files, err = j.list(ctx); err != nil {
			return listing{}, err
		}
		if bidErr == nil && newest(files.journal) == fence {
			j.next = fence.after(batch{})
			return files, j.held(files, j.owner)
		}
		if bidErr != nil && newest(files.journal) == last {
			return listing{}, bidErr
		}
	}
	return listing{}, j.refusal("cannot be claimed yet: its last owner is still writing")
}

// bid puts a fence after the last of files.
func (j *objectJournal) bid(ctx context.Context, files listing) (file, error) {
	bid := j.owner
	bid.object = file{first: 1}
	j.known = map[file]object{}
	if j.owner.claimant != dropper { // A fence would make a lost shard look like a new one.
		if err := j.checkWitness(ctx, files); err != nil {
			return file{}, err
		}
	}
	if len(files.journal) > 0 {
		last, err := j.fetchLast(ctx, files)
		if err != nil {
			return file{}, err
		}
		if (claim{epoch: last.epoch, claimant: last.claimant}).beats(j.owner) {
			return file{}, j.fenced()
		}
		bid.object = last.self.after(last.batch)
	}
	fence := bid.object
	if max(newest(files.images), newest(files.ends).id) >= fence.first && j.owner.claimant != dropper {
		return file{}, j.damaged(bid.object.name(), errMissing)
	}
	if slices.Contains(files.ends, end{id: fence.first - 1, serial: fence.serial, closed: true}) {
		bid.object = file{}
	}
	head := newHeader(j.region, j.owner, fence)
	head.derived = files.derived()
	err := j.store.Create(ctx, j.path(bid.name()), head.encode())
	repeated := errors.Is(err, fs.ErrExist)
	if err != nil && !repeated {
		return file{}, err
	}
	err = j.store.Create(ctx, j.path(fence.name()), head.encode())
	if errors.Is(err, fs.ErrExist) && !repeated { // an earlier try's fence may be what is in the way
		_ = j.delete(ctx, bid.name()) // at worst it keeps one batch from being trimmed
	}
	if err == nil {
		j.known[fence] = object{header: head}
	}
	return fence, err
}

// fetchLast returns the last object. If the replay will need only a few before it, they come along.
func (j *objectJournal) fetchLast(ctx context.Context, files listing) (object, error) {
	n := files.journalAfter(max(j.replayed, newest(files.images)))
	if n == 0 || n > 4*minReadAhead {
		n = 1
	}
	fetched, errs := j.fetchAll(ctx, files.journal[len(files.journal)-n:], nil)
	for i, o := range fetched {
		if errs[i] == nil {
			j.known[o.self] = o
		}
	}
	return fetched[n-1], errs[n-1]
}

// fetchAll fetches side by side those of the objects that are not known.
func (j *objectJournal) fetchAll(ctx context.Context, window []file, known map[file]object) ([]object, []error) {
	fetched, errs := make([]object, len(window)), make([]error, len(window))
	var fetches sync.WaitGroup
	for i, f := range window {
		if o, ok := known[f]; ok {
			fetched[i] = o
		} else {
			fetches.Go(func() { fetched[i], errs[i] = j.fetch(ctx, f) })
		}
	}
	fetches.Wait()
	return fetched, errs
}

// after returns the object that follows f, which holds b.
func (f file) after(b batch) file {
	if len(b.entries) == 0 {
		return file{first: f.first, serial: f.serial + 1}
	}
	return file{first: b.next()}
}

type object struct {
	header
	batch batch
	bytes int
}

func (j *objectJournal) fetch(ctx context.Context, f file) (object, error) {
	data, err := j.get(ctx, f.name())
	if err != nil {
		return object{}, err
	}
	head, size, err := j.checkHeader(f, data)
	// An object is never torn. Only a fence names its region, so a batch that is cut off is noticed.
	if fence := head.region.UID != ""; err != nil || fence && size == len(data) {
		return object{header: head}, err
	}
	b, batchSize := decodeBatch(data[size:], head.salt)
	if batchSize == 0 || size+batchSize != len(data) || b.first != f.first {
		return object{}, j.damaged(f.name(), errChecksum)
	}
	return object{head, b, len(data)}, nil
}

func (j *objectJournal) read(ctx context.Context, files listing, at *position, apply func(batch) error) error {
	start, _ := slices.BinarySearchFunc(files.journal, file{first: at.id + 1, serial: at.serial}, file.compare)
	known, largest := j.known, 1
	j.known = nil
	for rest, size := files.journal[start:], minReadAhead; len(rest) > 0; size = min(max(readAheadBytes/largest, minReadAhead), maxReadAhead) {
		window := rest[:min(size, len(rest))]
		rest = rest[len(window):]
		fetched, errs := j.fetchAll(ctx, window, known)
		for i, o := range fetched {
			if errs[i] != nil { // only now, so that a salvage gets all that comes before
				return errs[i]
			}
			if want := (file{first: at.id + 1, serial: at.serial}); o.self != want {
				return j.damaged(want.name(), errMissing)
			}
			if err := j.checkOrigin(o.header, files, *at); err != nil {
				return err
			}
			if len(o.batch.entries) > 0 {
				if err := apply(o.batch); err != nil {
					return err
				}
			}
			next := o.self.after(o.batch)
			largest = max(largest, o.bytes)
			at.id, at.serial = next.first-1, next.serial
		}
	}
	return nil
}

// resume has nothing to do: an object that can be read is durable, and the fence is in place.
func (j *objectJournal) resume(context.Context, listing, position) error { return nil }

func (j *objectJournal) rotate() {}

// watch looks for a fence where the next batch would go. What it finds there may be that batch.
func (j *objectJournal) watch() func(context.Context) error {
	next := j.next
	return func(ctx context.Context) error {
		if _, err := j.store.Get(ctx, j.path(next.name())); errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		files, err := j.list(ctx)
		if err != nil {
			return err
		}
		return j.held(files, j.owner)
	}
}

func (j *objectJournal) write(ctx context.Context, b batch) error {
	head := header{epoch: j.owner.epoch, claimant: j.owner.claimant, self: j.next}
	err := j.store.Create(ctx, j.path(j.next.name()), b.appendTo(head.encode(), head.salt))
	if errors.Is(err, fs.ErrExist) {
		// The fence may be that of a stale claimer, which has found that it does not count.
		if files, listErr := j.list(ctx); listErr == nil {
			if lost := j.held(files, j.owner); lost != nil {
				return lost
			}
		}
	}
	j.next = j.next.after(b)
	return err
}

func (j *objectJournal) obsolete(_ context.Context, files listing, id uint64) ([]string, error) {
	names := files.journalUpTo(id)
	for _, c := range files.claims {
		if c.object == (file{}) && c.epoch < j.owner.epoch {
			names = append(names, c.name())
		}
	}
	return names, nil
}

// journalAfter counts the journal files that begin after entry id.
func (l listing) journalAfter(id uint64) (n int) {
	for _, f := range l.journal {
		if f.first > id {
			n++
		}
	}
	return n
}

// journalUpTo returns the journal files that begin at or before entry id, and are not fences.
func (l listing) journalUpTo(id uint64) (names []string) {
	fences := map[file]bool{}
	for _, c := range l.claims {
		fences[c.object] = true
	}
	for _, f := range l.journal {
		if f.first <= id && !fences[f] {
			names = append(names, f.name())
		}
	}
	return names
}
