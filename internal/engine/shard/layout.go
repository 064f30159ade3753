package shard

// A shard's files lie in shards/<table uid>/<region hash>/:
//
//	chunk.<epoch>.<random>                      part of an image
//	image.<journal id>                          the state after that entry
//	end.<journal id>                            that entry was acknowledged: see end.go
//	probe.<random>                              a trial write, soon deleted
//	retired                                     the retire entry is committed
//
//	claim.<epoch>.<claimant>                    where files can grow: see segments.go
//	journal.<first id>.<epoch>.<serial>
//	tip.<first id>.<epoch>.<serial>
//
//	claim.<epoch>.<claimant>.<first id>.<serial>  where they cannot: see object_journal.go
//	journal.<first id>.<serial>
//	claim.<epoch>.<claimant>                      a claim whose fence need not stay
//	end.<journal id>.<serial>                     its writer has closed, and will not write the next object
//
// A claimant is a random number that tells two processes at one epoch apart.
// Files with other names are left alone. These lie outside the shard's directory:
//
//	written/<table uid>/<region hash>           the shard has had files: see witness.go
//	dead/<start code>                           that incarnation of a server may never serve again
//	dropped/<table uid>/<epoch>                 no shard of the table may open at that epoch or below
//	dropped/<table uid>/lost.<time>             the store went back in time, so versions start above that time
//	damaged/<table uid>/<region hash>/<epoch>/  a shard's files as a repair found them: see replace.go

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

const (
	shardsDir   = "shards"
	retiredName = "retired"
)

func tableDir(uid string) string { return shardsDir + "/" + uid }
func imageName(id uint64) string { return "image." + strconv.FormatUint(id, 10) }

// A shardDir is the directory of one shard.
type shardDir struct {
	store  store.Store
	dir    string
	region region.Region // only its UID, if the shard was found by listing
}

func dirOf(s store.Store, r region.Region) shardDir {
	return shardDir{s, tableDir(r.UID) + "/" + r.Hash(), r}
}

func dirAt(s store.Store, uid, hash string) shardDir {
	return shardDir{s, tableDir(uid) + "/" + hash, region.Region{UID: uid}}
}

func (h shardDir) String() string {
	if h.region.Table == "" {
		return region.Escape(h.dir)
	}
	return "region " + h.region.Name()
}

func (h shardDir) path(base string) string { return h.dir + "/" + base }

// get reads a file that must exist.
func (h shardDir) get(ctx context.Context, base string) ([]byte, error) {
	data, err := h.store.Get(ctx, h.path(base))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, h.damaged(base, errMissing)
	}
	return data, err
}

func (h shardDir) delete(ctx context.Context, bases ...string) error {
	names := make([]string, len(bases))
	for i, base := range bases {
		names[i] = h.path(base)
	}
	return h.store.Delete(ctx, names...)
}

// A file is one file of a journal. An object has no epoch in its name; a segment's is at least 1.
type file struct{ first, epoch, serial uint64 }

func (f file) name() string { return "journal." + f.numbers() }

// numbers pads the first id, so that a paged listing shows a growing journal without holes.
func (f file) numbers() string {
	if f.epoch == 0 {
		return fmt.Sprintf("%016d.%d", f.first, f.serial)
	}
	return fmt.Sprintf("%016d.%d.%d", f.first, f.epoch, f.serial)
}

// compare orders segments by who wrote them and when, and objects by their place in the journal.
func (f file) compare(other file) int {
	if f.epoch == 0 && other.epoch == 0 {
		return cmp.Or(cmp.Compare(f.first, other.first), cmp.Compare(f.serial, other.serial))
	}
	return cmp.Or(cmp.Compare(f.epoch, other.epoch), cmp.Compare(f.serial, other.serial))
}

// A claim is a bid to own a shard.
type claim struct {
	epoch, claimant uint64
	object          file // the journal object that the bid is for, if that has to stay for good
}

// dropper is the claimant of [Drop], and of no owner.
const dropper = 0

func (c claim) name() string {
	name := fmt.Sprintf("claim.%d.%d", c.epoch, c.claimant)
	if c.object != (file{}) {
		name += "." + c.object.numbers()
	}
	return name
}

// beats reports whether c keeps other from claiming.
func (c claim) beats(other claim) bool {
	return c.epoch > other.epoch || c.epoch == other.epoch && c.claimant != other.claimant
}

// A listing is a shard's files at about one moment.
type listing struct {
	names   []string
	claims  []claim
	journal []file   // oldest first
	tips    []file   // oldest first
	images  []uint64 // oldest first
	chunks  []string
	ends    []end // oldest first
	probes  []string
	retired bool
}

func (h shardDir) list(ctx context.Context) (listing, error) {
	names, err := h.store.List(ctx, h.dir)
	if err != nil {
		return listing{}, err
	}
	files := listing{names: names}
	for _, name := range names {
		switch kind, n := parseName(name); {
		case name == retiredName:
			files.retired = true
		case kind == "chunk" && len(n) == 2:
			files.chunks = append(files.chunks, name)
		case kind == "probe" && len(n) == 1:
			files.probes = append(files.probes, name)
		case kind == "end" && len(n) == 1:
			files.ends = append(files.ends, end{id: n[0]})
		case kind == "end" && len(n) == 2:
			files.ends = append(files.ends, end{id: n[0], serial: n[1], closed: true})
		case kind == "image" && len(n) == 1:
			files.images = append(files.images, n[0])
		case kind == "claim" && len(n) == 2:
			files.claims = append(files.claims, claim{epoch: n[0], claimant: n[1]})
		case kind == "claim" && len(n) == 4:
			files.claims = append(files.claims, claim{n[0], n[1], file{first: n[2], serial: n[3]}})
		case kind == "journal" && len(n) == 2:
			files.journal = append(files.journal, file{first: n[0], serial: n[1]})
		case kind == "journal" && len(n) == 3:
			files.journal = append(files.journal, file{n[0], n[1], n[2]})
		case kind == "tip" && len(n) == 3:
			files.tips = append(files.tips, file{n[0], n[1], n[2]})
		}
	}
	slices.Sort(files.images)
	slices.SortFunc(files.ends, func(a, b end) int { return cmp.Compare(a.id, b.id) })
	slices.SortFunc(files.journal, file.compare)
	slices.SortFunc(files.tips, file.compare)

	_, grows := h.store.(store.Appender)
	if slices.ContainsFunc(files.journal, func(f file) bool { return grows != (f.epoch > 0) }) {
		return listing{}, region.Errorf(region.ErrInvalid,
			"%s was written on another kind of store: move data between a directory and S3 with a savepoint, not by copying files", h)
	}
	return files, nil
}

func parseName(name string) (kind string, numbers []uint64) {
	kind, rest, _ := strings.Cut(name, ".")
	for field := range strings.SplitSeq(rest, ".") {
		n, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return "", nil
		}
		numbers = append(numbers, n)
	}
	return kind, numbers
}

// newest returns the last of a sorted list, or zero.
func newest[T file | end | uint64](sorted []T) (last T) {
	if len(sorted) > 0 {
		last = sorted[len(sorted)-1]
	}
	return last
}

func (l listing) derived() bool { return slices.Contains(l.images, 0) }

func (l listing) dropped() bool {
	return slices.ContainsFunc(l.claims, func(c claim) bool { return c.claimant == dropper })
}

// highestEpoch counts segments too: a claim file is not durable until its owner has written one.
func (l listing) highestEpoch() uint64 {
	highest := newest(l.journal).epoch
	for _, c := range l.claims {
		highest = max(highest, c.epoch)
	}
	return highest
}

// ended returns an error if the shard will never have another owner.
func (h shardDir) ended(files listing) error {
	switch {
	case files.dropped():
		return h.dropped()
	case files.retired:
		return h.retired()
	}
	return nil
}

// held returns an error if files show that owner, whose claim once counted, has lost the shard.
func (h shardDir) held(files listing, owner claim) error {
	if owner.claimant != dropper {
		if err := h.ended(files); err != nil {
			return err
		}
	}
	if files.highestEpoch() > owner.epoch {
		return h.fenced()
	}
	return nil
}

// claimable returns an error if files show that owner may not claim the shard.
func (h shardDir) claimable(files listing, owner claim) error {
	if err := h.held(files, owner); err != nil {
		return err
	}
	if slices.ContainsFunc(files.claims, func(c claim) bool { return c.beats(owner) }) {
		return h.fenced()
	}
	return nil
}
