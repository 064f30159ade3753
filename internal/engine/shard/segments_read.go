package shard

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
)

// A link is one segment of the chain.
type link struct {
	header
	headerBytes int64
	until       uint64 // the id at which the next link takes over; 0 for the tail
}

// chain returns the journal's segments, oldest first, back to the one of which enough is true.
func (j *segments) chain(ctx context.Context, files listing, enough func(file) bool) ([]link, error) {
	f := newest(files.journal)
	if tip := newest(files.tips); tip.compare(f) > 0 {
		return nil, j.damaged(tip.name(), errMissing)
	}
	var links []link
	for until := uint64(0); f != (file{}); {
		data, err := j.readAt(ctx, f, 0, maxHeaderBytes)
		if err != nil {
			return nil, err
		}
		head, size, err := j.checkHeader(f, data)
		if err != nil {
			return nil, err
		}
		if head.previous.compare(f) >= 0 {
			return nil, j.damaged(f.name(), errMalformed)
		}
		if links = append(links, link{head, int64(size), until}); enough(f) {
			break
		}
		f, until = head.previous, f.first
	}
	slices.Reverse(links)
	return links, nil
}

func (j *segments) readAt(ctx context.Context, f file, offset, limitBytes int64) ([]byte, error) {
	data, err := j.appender.ReadAt(ctx, j.path(f.name()), offset, limitBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, j.damaged(f.name(), errMissing)
	}
	return data, err
}

// read goes over at.last again, if there is one: a follower may have seen a batch that never counted.
func (j *segments) read(ctx context.Context, files listing, at *position, apply func(batch) error) error {
	from := *at
	again := from.segment != file{}
	links, err := j.chain(ctx, files, func(f file) bool {
		if again {
			return f.compare(from.segment) <= 0
		}
		return f.first <= from.id+1
	})
	if err != nil {
		return err
	}
	if again && (len(links) == 0 || links[0].self != from.segment || links[0].until != 0 && links[0].until < from.last.first) {
		return errDiverged
	}
	for i, l := range links {
		if err := j.checkOrigin(l.header, files, *at); err != nil {
			return err
		}
		offset, next := l.headerBytes, l.self.first
		if again && i == 0 {
			offset, next = from.offset, from.last.first
		}
		at.torn, err = j.scan(ctx, l, offset, next, func(b batch, offset int64) error {
			unsure := b.next() > at.id+1 || again && from.unsure
			switch {
			case again && !b.equal(from.last):
				return errDiverged
			case b.first == at.id+1:
				if err := apply(b); err != nil {
					return err
				}
				at.id = b.next() - 1
			case b.next() > at.id+1:
				return j.damaged(l.self.name(), fmt.Errorf("is damaged: no batch begins at entry %d", at.id+1))
			}
			at.last, at.segment, at.offset, at.unsure, again = b, l.self, offset, unsure && l.until == 0, false
			return nil
		})
		if err != nil {
			return err
		}
	}
	if again {
		return errDiverged
	}
	return nil
}

// scan visits the batches of one link, from the one at offset, which must begin with entry next.
// It returns the size of the torn tail, if there is one.
func (j *segments) scan(ctx context.Context, l link, offset int64, next uint64, visit func(batch, int64) error) (tornBytes int, err error) {
	// A read that a live writer overtook looks like damage, so only a second look is believed.
	for suspect := int64(-1); next != l.until; suspect = offset {
		data, err := j.readAt(ctx, l.self, offset, math.MaxInt64)
		if err != nil {
			return 0, err
		}
		b, size := decodeBatch(data, l.salt)
		for ; size > 0 && b.first == next && next != l.until; b, size = decodeBatch(data, l.salt) {
			if err := visit(b, offset); err != nil {
				return 0, err
			}
			data, offset, next = data[size:], offset+int64(size), b.next()
		}
		if l.until == 0 && size == 0 && tornTail(data, l.salt) {
			return len(bytes.TrimRight(data, "\x00")), nil
		}
		if offset == suspect {
			return 0, j.damaged(l.self.name(), fmt.Errorf("is damaged at byte %d, where entry %d should be", offset, next))
		}
	}
	return 0, nil
}

func (j *segments) obsolete(ctx context.Context, files listing, id uint64) (names []string, err error) {
	links, err := j.chain(ctx, files, func(f file) bool { return f.first <= id+1 })
	if err != nil || len(links) == 0 {
		return nil, err
	}
	for _, f := range files.journal {
		if f.compare(links[0].self) < 0 {
			names = append(names, f.name())
		}
	}
	for _, f := range files.tips {
		if f != newest(files.tips) {
			names = append(names, tipName(f))
		}
	}
	return names, nil
}
