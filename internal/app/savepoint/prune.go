package savepoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

// maxSkew is how far ahead of this machine's clock a savepoint's time may be, and still be believed.
const maxSkew = time.Minute

// Superseded returns those of some savepoints, which are oldest first, for which keep newer ones can each stand in.
// It reads every chunk of a savepoint before it relies on it, and says why it passed over any.
func Superseded(ctx context.Context, found []Shelved, keep int) (old []Shelved, unsound []error, _ error) {
	var kept []Shelved
	faults := map[string]error{} // by directory, of those that have been read
	for _, s := range slices.Backward(found) {
		heirs := slices.DeleteFunc(slices.Clone(kept), func(newer Shelved) bool { return !newer.standsInFor(s.Metadata) })
		sound := 0
		for i := 0; sound < keep && sound+len(heirs)-i >= keep; i++ {
			fault, read := faults[heirs[i].Dir]
			if !read {
				fault = heirs[i].verify(ctx)
				faults[heirs[i].Dir] = fault
			}
			switch {
			case fault == nil:
				sound++
			case !errors.Is(fault, region.ErrInvalid):
				return nil, nil, fault
			case !read:
				unsound = append(unsound, fault)
			}
		}
		if sound == keep {
			old = append(old, s)
		} else {
			kept = append(kept, s)
		}
	}
	slices.Reverse(old)
	return old, unsound, nil
}

func (s Shelved) verify(ctx context.Context) error {
	if time.Until(s.Time) > maxSkew { // It would pass for the newest, however many came after it.
		return invalid("%s is dated %s, which is still to come", region.Escape(s.Dir), s.Time.Format(time.RFC3339))
	}
	opened, err := Open(ctx, s.Dir)
	if err != nil {
		return fmt.Errorf("verifying a savepoint: %w", err)
	}
	return opened.Verify(ctx, nil)
}

// standsInFor reports whether m is a later state of everything that old has.
func (m *Metadata) standsInFor(old *Metadata) bool {
	switch {
	case !m.Time.After(old.Time), old.Cluster != "" && m.Cluster != old.Cluster:
		return false
	case old.Consistent && !m.Consistent, len(old.Users) > 0 && len(m.Users) == 0 && !m.WithUsers:
		return false
	case m.EveryTable && old.Cluster != "": // What it lacks has been dropped.
		return true
	}
	uids := map[string]bool{}
	for _, t := range m.Tables {
		uids[t.UID] = !t.Partial
	}
	for _, v := range m.Views {
		uids[v.UID] = true
	}
	return !slices.ContainsFunc(old.Tables, func(t Table) bool { return !uids[t.UID] }) &&
		!slices.ContainsFunc(old.Views, func(v View) bool { return !uids[v.UID] })
}
