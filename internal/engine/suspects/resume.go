package suspects

// A parking rests on the notes that blame its run, so deleting those ends it for every server, and for good.

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

// A Parking is of one method of some object.
type Parking struct {
	Method string
	Until  time.Time
}

// Parkings returns those of one object, in order of method.
func (d *Docket) Parkings(table, key string) (parkings []Parking) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for run, c := range d.convictionsOf(table, key) {
		if time.Now().Before(c.until) {
			parkings = append(parkings, Parking{run.Method, c.until})
		}
	}
	slices.SortFunc(parkings, func(a, b Parking) int { return cmp.Compare(a.Method, b.Method) })
	return parkings
}

// convictionsOf needs mu.
func (d *Docket) convictionsOf(table, key string) map[Run]*conviction {
	found, key := maps.Clone(d.convicted), region.Escape(key)
	maps.DeleteFunc(found, func(run Run, _ *conviction) bool { return run.Table != table || run.Key != key })
	return found
}

// Resume ends the parkings of an object. The next run of each method here is still a trial, so one
// that is guilty after all is parked again at its first death.
func (d *Docket) Resume(ctx context.Context, table, key string) error {
	var files []string
	d.mu.Lock()
	convictions := d.convictionsOf(table, key)
	for _, c := range convictions {
		files = append(files, c.files...)
	}
	d.mu.Unlock()
	if err := d.store.Delete(ctx, files...); err != nil {
		return region.Errorf(region.ErrUnavailable, "cannot end the parking: %v", err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range convictions {
		c.until, c.files = time.Now(), nil
	}
	return nil
}

// dropWithdrawn forgets the convictions whose notes another server has deleted, given those that are left. It needs mu.
func (d *Docket) dropWithdrawn(names []string) {
	left := func(file string) bool { return slices.Contains(names, path.Base(file)) }
	maps.DeleteFunc(d.convicted, func(_ Run, c *conviction) bool { return len(c.files) > 0 && !slices.ContainsFunc(c.files, left) })
}
