package repair

import (
	"context"
	"fmt"
	"slices"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/wording"
	"github.com/rootmeta/rootmeta/region"
)

// replay adds the sound entries that lie beyond the damage, and says what is kept and what is lost.
// Versions must have been skipped, since the lost entries used an unknown number of them.
func (s *repairedShard) replay(ctx context.Context, image *rows.Builder, left shard.Remains, keepUsers bool) error {
	users := doubtedUsers{image: image}
	if len(left.Holes) > 0 {
		if err := users.noteLoss(s.of); err != nil {
			return err
		}
	}
	var leftOut []string
	kept := 0
	for _, span := range left.Later {
		if span.Lost {
			if err := users.noteLoss(s.of); err != nil {
				return err
			}
		}
		for _, e := range span.Entries {
			keys, err := image.Replay(ctx, e)
			if err != nil {
				return err
			}
			if len(keys) == 0 {
				kept++
			}
			for _, key := range keys {
				leftOut = append(leftOut, fmt.Sprintf("the write to %s at journal id %d", region.FormatKey(s.of.Table, key), e.ID))
			}
		}
	}
	said, err := users.settle(ctx, s.of, keepUsers)
	if err != nil {
		return err
	}
	if err := s.describe(image, left, kept); err != nil {
		return err
	}
	s.list = append(s.list, said.list...)
	if objectrow.Holds(s.of.UID) && slices.ContainsFunc(s.list, func(f *wire.Fault) bool { return f.GetFault() != findingKept }) {
		s.add(findingLost, "the promise that a message takes effect once: one that these objects sent or took may be lost, or take effect again")
	}
	if len(leftOut) > 0 {
		s.add(findingLost, "%s that may depend on what is lost, such as a conditional write or the call of an object", countOf(len(leftOut), "later write"))
	}
	for _, write := range leftOut {
		s.add(findingLost, "%s", write)
	}
	return nil
}

// describe says what a salvage keeps and loses.
func (s *repairedShard) describe(image *rows.Builder, left shard.Remains, laterEntries int) error {
	count := 0
	if err := image.Scan(region.Range{}, func(rows.Row) bool { count++; return true }); err != nil {
		return err
	}
	later := ""
	if laterEntries > 0 {
		later = fmt.Sprintf(", and %s of the journal after that", countOf(laterEntries, "sound write"))
	}
	switch {
	case !left.Found && laterEntries == 0:
		s.add(findingEmpty, "nothing in its shard can be kept: the region becomes empty, and all its rows are lost")
		return nil
	case len(left.Holes) > 0:
		s.add(findingKept, "%s: the sound chunks of image.%d, since no image is whole%s", countOf(count, "row"), left.ImageID, later)
	default:
		s.add(findingKept, "%s: the state is good up to journal id %d%s", countOf(count, "row"), left.JournalID, later)
	}
	const effect = "rows that it overwrote or deleted may be back"
	for _, hole := range left.Holes {
		s.add(findingLost, "what a damaged chunk held of the keys %s; %s", wording.Range(s.of.Table, hole), effect)
	}
	for i, span := range left.Later {
		switch {
		case !span.Lost:
		case span.Last < span.First:
			s.add(findingLost, "any write after journal id %d", span.First-1)
		case i == len(left.Later)-1:
			s.add(findingLost, "every write after journal id %d; the journal went on to at least %d", span.First-1, span.Last)
		case span.First == span.Last:
			s.add(findingLost, "what was written at journal id %d; %s", span.First, effect)
		default:
			s.add(findingLost, "what was written at journal ids %d to %d; %s", span.First, span.Last, effect)
		}
	}
	return nil
}
