package shard

import (
	"context"
	"errors"
	"slices"

	"github.com/rootmeta/rootmeta/internal/store"
)

const (
	// segmentBytes is the size past which the next batch begins a new segment.
	segmentBytes = 4 << 20
	// A segment grows by zeros, to double its size within these bounds. A sync that overwrites them
	// changes nothing that the file system must journal, and takes half as long.
	minGrowthBytes = 4 << 10
	maxGrowthBytes = 256 << 10
)

// segments is the journal on a store whose files can grow.
//
// Every acknowledged entry is read by every later owner. A claimer makes its claim file, sees that
// none is higher, deletes the lower ones, and only then reads the journal. A writer syncs a batch,
// and only then sees that its claim file is still there. If the file is there, no claimer has begun
// to read, so each will find the batch. If it is gone, the batch is neither applied nor acknowledged.
// A writer that checked first could acknowledge, and put in an image, a batch that came after the read.
//
// A deposed writer can still add bytes, and a deposed claimer a segment. Say B reads to the end and
// pauses, A appends x, C claims and serves x, and B then makes a segment that ends A's before x.
// That segment must not count. So each segment names the one that it continues, and the id that it
// takes over from. The journal is the chain that leads back from the segment of the highest epoch,
// which here leads from C's to A's and passes over B's.
//
// A claim file needs no sync of its own, because a loss of power ends every writer too. That holds only
// on one machine, so a directory must not be shared over a network.
type segments struct {
	shardDir
	appender store.Appender
	owner    claim
	// firstSerial is for an owner that begins its journal anew: no segment may have the name of an earlier one.
	firstSerial uint64

	claimPath, tailPath string
	tail                header
	written, allocated  int64 // bytes of the tail
	rotating            bool
}

func (j *segments) claim(ctx context.Context, shows func()) (listing, error) {
	j.claimPath = j.path(j.owner.name())
	files, err := j.list(ctx)
	if err != nil {
		return listing{}, err
	}
	if err := j.claimable(files, j.owner); err != nil {
		return listing{}, err
	}
	if !slices.Contains(files.claims, j.owner) {
		if files, err = j.bid(ctx, files); err != nil {
			return listing{}, err
		}
	}
	shows()
	var lower []string
	for _, c := range files.claims {
		if c != j.owner {
			lower = append(lower, c.name())
		}
	}
	if err := j.delete(ctx, lower...); err != nil {
		return listing{}, err
	}
	if files, err = j.list(ctx); err != nil {
		return listing{}, err
	}
	return files, j.held(files, j.owner)
}

// bid makes the claim file, and returns the files after that if they show no rival.
func (j *segments) bid(ctx context.Context, before listing) (listing, error) {
	if newest(before.journal).epoch == j.owner.epoch {
		return listing{}, j.fenced()
	}
	if err := j.appender.CreateUnsynced(ctx, j.claimPath, newHeader(j.region, j.owner, file{}).encode()); err != nil {
		return listing{}, err
	}
	files, err := j.list(ctx)
	if err != nil {
		return listing{}, err
	}
	if err := j.claimable(files, j.owner); err != nil {
		_ = j.store.Delete(ctx, j.claimPath) // a courtesy to a rival at the same epoch
		return listing{}, err
	}
	return files, nil
}

func (j *segments) watch() func(context.Context) error { return j.confirm }

func (j *segments) confirm(ctx context.Context) error {
	held, err := j.appender.Has(ctx, j.claimPath)
	if err == nil && !held {
		return j.fenced()
	}
	return err
}

// resume copies the last batch into the new segment instead of syncing the old one. If its writer's
// sync failed, the kernel may show those bytes, call them clean, and never write them.
func (j *segments) resume(ctx context.Context, files listing, at position) error {
	j.tail = header{self: newest(files.journal), derived: files.derived()}
	first := batch{first: at.id + 1}
	if at.unsure {
		first = at.last
	}
	if err := j.begin(ctx, first); err != nil {
		return err
	}
	return j.confirm(ctx)
}

// begin makes a segment that continues the tail with b, which may be empty.
func (j *segments) begin(ctx context.Context, b batch) error {
	head := newHeader(j.region, j.owner, file{first: b.first, epoch: j.owner.epoch})
	head.previous, head.derived = j.tail.self, j.tail.derived
	if head.previous.epoch == j.owner.epoch {
		head.self.serial = head.previous.serial + 1
	}
	head.self.serial = max(head.self.serial, j.firstSerial)
	data := head.encode()
	if len(b.entries) > 0 {
		data = b.appendTo(data, head.salt)
	}
	written, path := int64(len(data)), j.path(head.self.name())
	data = append(data, make([]byte, minGrowthBytes-written%minGrowthBytes)...)
	if err := j.store.Create(ctx, path, data); err != nil {
		return err
	}
	j.tail, j.tailPath, j.written, j.allocated, j.rotating = head, path, written, int64(len(data)), false

	// No segment names the newest one, so without its tip, its loss would look like the journal's end.
	if err := j.appender.CreateUnsynced(ctx, j.path(tipName(head.self)), nil); store.UnlessExists(err) != nil {
		return err
	}
	return j.delete(ctx, tipName(head.previous))
}

func tipName(f file) string { return "tip." + f.numbers() }

func (j *segments) rotate() { j.rotating = true }

func (j *segments) write(ctx context.Context, b batch) error {
	var err error
	if j.written >= segmentBytes || j.rotating && b.first > j.tail.self.first {
		if err = j.confirm(ctx); err == nil { // or a deposed owner would leave a file in a swept shard
			err = j.begin(ctx, b)
		}
	} else {
		err = j.extend(ctx, b)
	}
	// This check must follow the sync: see [segments].
	if lost := j.confirm(ctx); err == nil || errors.Is(lost, ErrFenced) {
		return lost
	}
	return err
}

func (j *segments) extend(ctx context.Context, b batch) error {
	data := b.appendTo(nil, j.tail.salt)
	offset, end := j.written, j.written+int64(len(data))
	var padBytes int64
	// Zeros ahead of large batches would double the bytes written, to save little.
	if end > j.allocated && len(data) < maxGrowthBytes/4 {
		padBytes = min(end, maxGrowthBytes)
	}
	j.written, j.allocated, j.rotating = end, max(j.allocated, end+padBytes), false
	return j.appender.WriteAt(ctx, j.tailPath, offset, data, int(padBytes))
}
