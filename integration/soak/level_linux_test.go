package soak

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// leastSamples is how many checks it takes to tell a slope from noise.
const leastSamples = 8

// A gauge is something that has to stay level.
type gauge struct {
	name  string
	value int64
	// slack is by how much it may rise, besides a quarter.
	slack int64
}

// A sample is the gauges at one check, always in the same order.
type sample []gauge

func (s sample) String() string {
	var parts []string
	for _, g := range s {
		parts = append(parts, fmt.Sprint(g.name, " ", g.value))
	}
	return strings.Join(parts, ", ")
}

func (c *campaign) measure() (s sample) {
	for _, m := range c.members() {
		if m.elder {
			s = append(s, c.measureMember(m)...)
		}
	}
	return append(s, c.measureStore()...)
}

func (c *campaign) measureMember(m *member) []gauge {
	profile, _, err := m.get(c.t.Context(), "/debug/pprof/heap?gc=1") // After a collection the heap is what is live.
	must(c.t, err)
	must(c.t, os.WriteFile(filepath.Join(c.fleet.LogDir, fmt.Sprintf("%s.%02d.heap", m.name, len(c.samples))), []byte(profile), 0o600))
	metrics, _, err := m.get(c.t.Context(), "/metrics")
	must(c.t, err)
	metric := func(name string) int64 {
		match := regexp.MustCompile(`(?m)^` + name + `(?:\{.*\})? (.*)$`).FindStringSubmatch(metrics)
		if match == nil {
			c.t.Fatalf("%s has no metric %s", m.name, name)
		}
		value, err := strconv.ParseFloat(match[1], 64)
		must(c.t, err)
		return int64(value)
	}
	return []gauge{
		{string(m.name) + " goroutines", metric("go_goroutines"), 15},
		{string(m.name) + " descriptors", metric("process_open_fds"), 8},
		{string(m.name) + " heap KiB", metric("go_memstats_heap_alloc_bytes") >> 10, 2 << 10},
		{string(m.name) + " resident KiB", metric("process_resident_memory_bytes") >> 10, 16 << 10},
	}
}

// measureStore leaves out the fences. MinIO keeps each object as a directory of that name.
func (c *campaign) measureStore() []gauge {
	var bytes int64
	files := map[string]bool{}
	must(c.t, fs.WalkDir(os.DirFS(c.storeDir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil //nolint:nilerr // It has been deleted meanwhile.
		}
		info, err := entry.Info()
		if name := strings.TrimSuffix(path, "/xl.meta"); err == nil && !c.isFence(name, info.Size()) {
			bytes, files[name] = bytes+info.Size(), true
		}
		return nil
	}))
	return []gauge{{"store files", int64(len(files)), 100}, {"store KiB", bytes >> 10, 1 << 10}}
}

var fenceName = regexp.MustCompile(`^dead/|^dropped/|/claim\.|/retired$`)

func (c *campaign) isFence(name string, _ int64) bool { return fenceName.MatchString(name) }

// levels returns the median of a gauge over the second quarter of the campaign, when it has warmed up, and over the last.
func (c *campaign) levels(i int) (early, late int64) {
	median := func(samples []sample) int64 {
		var values []int64
		for _, s := range samples {
			values = append(values, s[i].value)
		}
		slices.Sort(values)
		return values[len(values)/2]
	}
	n := len(c.samples)
	return median(c.samples[n/4 : n/2+1]), median(c.samples[n*3/4:])
}

func (c *campaign) expectLevel() {
	if len(c.samples) < leastSamples {
		c.t.Logf("levels are judged only after %d faults on a store", leastSamples*windowFaults)
		return
	}
	for i, g := range c.samples[len(c.samples)-1] {
		if early, late := c.levels(i); late > early+early/4+g.slack {
			c.t.Errorf("%s rose from %d to %d", g.name, early, late)
		}
	}
}
