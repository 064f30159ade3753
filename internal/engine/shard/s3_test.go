package shard

import (
	"testing"

	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/internal/store/s3"
	"github.com/rootmeta/rootmeta/region"
)

func TestAShardLivesItsWholeLifeOnARealBucket(t *testing.T) {
	_, bucket := fixture.MinIO(t)
	s, err := s3.Open(t.Context(), "s3://"+bucket+"/cluster")
	must(t, err)
	a := open(t, s, whole, 1)
	a.add("a")
	f, l := follow(t, s, whole)
	b := promote(t, f, l, 2)
	b.addImaged("b", "c", "d")
	is(t, a.try("late"), ErrFenced)

	b.add("e")
	im, err := b.Retire(t.Context())
	must(t, err)
	must(t, Derive(t.Context(), s, heir, im.Contents))
	_, err = NewSweep(s).Shard(t.Context(), whole, []region.Region{heir}, false)
	must(t, err)
	c := open(t, s, heir, 3)
	c.holds("a b c d e")
	must(t, Drop(t.Context(), s, whole.UID, 4, inDoubt))
	is(t, c.try("late"), ErrFenced)
}
