package ui

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func TestATallyLosesNoRegionAndStaysSmall(t *testing.T) {
	servers := []string{"a:1", "b:1", "c:1"}
	for _, n := range []int{1, maxBuckets, maxBuckets + 1, 4 * maxBuckets, 1_000_000} {
		var tally tally
		hot := n * 2 / 3
		for i := range n {
			r, rate := region.Route{Server: servers[i%3]}, 0.0
			if r.Start = strconv.Itoa(i); i == hot {
				rate = 7
			}
			tally.add(r, rate)
		}
		b := tally.bar("t")
		if b.Regions != n || len(b.Buckets) > maxBuckets || len(b.Buckets) < min(n, maxBuckets/2) {
			t.Fatalf("%d regions became %d in %d buckets", n, b.Regions, len(b.Buckets))
		}
		reached := 0
		for _, bucket := range b.Buckets {
			shared := 0
			for _, s := range bucket.Shares {
				shared += s.Regions
			}
			holdsHot := reached <= hot && hot < reached+bucket.Regions
			if bucket.Start != strconv.Itoa(reached) || shared != bucket.Regions || (bucket.Rate == 7) != holdsHot {
				t.Fatalf("of %d regions, the bucket after %d is %+v", n, reached, bucket)
			}
			reached += bucket.Regions
		}
		if reached != n {
			t.Errorf("the buckets hold %d of %d regions", reached, n)
		}
	}
}

func TestABucketNamesItsLargestSharesAndAlwaysTheUnassigned(t *testing.T) {
	h := heap{servers: map[string]int{"": 1}}
	for i := range 100 {
		h.servers[fmt.Sprintf("s%02d", i)] = 10 + i
	}
	want := []share{{"", 1}}
	for i := 100 - maxShares + 1; i < 100; i++ {
		want = append(want, share{fmt.Sprintf("s%02d", i), 10 + i})
	}
	if got := h.shares(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
