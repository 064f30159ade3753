package soak

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness"
)

var (
	// MinIO keeps each object as a directory of that name.
	objectName = regexp.MustCompile(`/xl\.meta$|/[^/]+/part\.\d+$`)
	fenceName  = regexp.MustCompile(`^dead/|^dropped/|/claim\.|/retired$`)
	// A claim on S3 ends in the numbers of the journal object that is its fence.
	claimWithFence = regexp.MustCompile(`/claim\.\d+\.\d+\.(\d+)\.(\d+)$`)
)

// listStore returns the names of the fences, and the sizes of the other files.
func (c *campaign) listStore() (sizes map[string]int64, fences []string) {
	sizes = map[string]int64{}
	must(c.t, fs.WalkDir(c.stored(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() { // A file may be deleted at any point.
			if info, err := entry.Info(); err == nil {
				sizes[objectName.ReplaceAllString(name, "")] += info.Size()
			}
		}
		return nil
	}))
	for name := range sizes {
		if fenceName.MatchString(name) {
			fences = append(fences, name)
		}
		if match := claimWithFence.FindStringSubmatch(name); match != nil {
			fence := fmt.Sprintf("%s/journal.%016s.%s", path.Dir(name), match[1], match[2])
			if _, found := sizes[fence]; found {
				fences = append(fences, fence)
			}
		}
	}
	for _, name := range fences {
		delete(sizes, name)
	}
	return sizes, fences
}

// A census is what the store says of shards and servers. Shards go by their folders.
type census struct {
	// shards is true for those that have nothing left but fences.
	shards map[string]bool
	deaths int
}

func (c *campaign) takeCensus() census {
	sizes, fences := c.listStore()
	found := census{shards: map[string]bool{}}
	for _, name := range fences {
		if strings.HasPrefix(name, "dead/") {
			found.deaths++
		} else if strings.HasPrefix(name, "shards/") {
			found.shards[path.Dir(name)] = true
		}
	}
	for name := range sizes {
		if strings.HasPrefix(name, "shards/") {
			found.shards[path.Dir(name)] = false
		}
	}
	return found
}

// expectBoundedFences checks the bound of docs/limits.md: only a shard that was there at a death keeps its fences.
// So in a calm, every shard that is made and retired has to go without a trace.
func (c *campaign) expectBoundedFences() {
	const calmChanges, maxCalms = 100, 3
	for range maxCalms {
		// A region has no folder until it is written, split or merged. So the census waits for a first calm to replace them.
		deaths := c.takeCensus().deaths
		c.calm(calmChanges)
		before := c.takeCensus()
		c.calm(calmChanges)
		after, left := c.awaitSweep(before)
		if after.deaths > deaths { // A busy machine can bring a verdict with no fault.
			continue
		}
		if len(left) > 0 {
			c.t.Errorf("no server has died, and yet new shards have left their fences: %q", left)
		}
		return
	}
	c.t.Errorf("a server was taken for dead in each of %d calms", maxCalms)
}

// calm lets the clients make so many changes, with no fault.
func (c *campaign) calm(changes int64) {
	goal := c.work.changes.Load() + changes
	c.work.start()
	c.await("changes in a calm", func() bool { return c.work.changes.Load() >= goal })
	c.await("the clients to pause", c.work.pause())
}

// awaitSweep returns the shards that are newer than a census, and have nothing but fences for good.
func (c *campaign) awaitSweep(before census) (after census, left []string) {
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(time.Second) {
		after = c.takeCensus()
		left = slices.DeleteFunc(slices.Sorted(maps.Keys(after.shards)), func(shard string) bool {
			_, old := before.shards[shard]
			return old || !after.shards[shard]
		})
		if len(left) == 0 || after.deaths > before.deaths || time.Now().After(deadline) {
			return after, left
		}
	}
}
