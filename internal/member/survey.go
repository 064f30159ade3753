package member

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/route/keysample"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// A survey names so many of the busiest regions, and of the largest, as fit in a few pages.
const maxSurveyed, maxSurveyedBySize, maxSurveyBytes = 4096, 256, 4 * rpc.PageBytes

// survey answers the command of that name. It calls no code of the program's.
func (in *incarnation) survey() (loads []*wire.Load) {
	regions, samples := in.meter.survey()
	in.sizes.Lock()
	known := maps.Clone(in.sizes.known)
	in.sizes.Unlock()
	largest := slices.SortedFunc(maps.Keys(known), func(a, b *owned) int {
		return cmp.Or(cmp.Compare(known[b].Bytes, known[a].Bytes), cmp.Compare(a.epoch, b.epoch))
	})
	listed, bytes := map[*owned]bool{}, 0
	for _, o := range append(regions, largest[:min(len(largest), maxSurveyedBySize)]...) {
		if listed[o] || o.closing() || bytes > maxSurveyBytes {
			continue
		}
		load := in.load(o, known[o])
		for _, point := range keysample.SplitPoints(samples[o]) {
			load.SplitPoints = append(load.SplitPoints, &wire.SplitPoint{Key: []byte(point.Key), Below: point.Below})
		}
		loads, listed[o], bytes = append(loads, load), true, bytes+proto.Size(load)
	}
	return loads
}

// survey returns the busiest regions, in order, and the samples of those that have any.
func (m *meter) survey() (regions []*owned, samples map[*owned][]string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	samples = map[*owned][]string{}
	for _, u := range slices.SortedFunc(slices.Values(m.active), func(a, b *usage) int { return cmp.Compare(b.load(), a.load()) })[:min(len(m.active), maxSurveyed)] {
		if regions = append(regions, u.region); m.samplerOf(u.region) != nil {
			samples[u.region] = slices.Clone(m.samplerOf(u.region).keys)
		}
	}
	return regions, samples
}
