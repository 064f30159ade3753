package servers

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
)

func TestOnlyAPresenceThatWasSeenCutsTheLeaseShort(t *testing.T) {
	files, err := store.OpenDirectory(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	const never = time.Hour
	for name, c := range map[string]struct {
		leaseMillis uint64
		seen        bool
		endsAfter   time.Duration
		want        time.Duration
	}{
		"its process ends":          {leaseMillis: 400, seen: true, endsAfter: 48 * time.Millisecond, want: 50 * time.Millisecond},
		"it is frozen":              {leaseMillis: 400, seen: true, endsAfter: never, want: 440 * time.Millisecond},
		"it has never shown itself": {leaseMillis: 400, want: 440 * time.Millisecond},
		"its record is of format 1": {want: 1650 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer(true, &wire.ServerRecord{StartCode: 7, SessionTimeoutMillis: 6000, LeaseMillis: c.leaseMillis})
			if s.status.present = c.seen; c.seen {
				withdraw := store.ShowPresence(files, s.StartCode)
				defer withdraw()
				defer time.AfterFunc(c.endsAfter, withdraw).Stop()
			}
			began := time.Now()
			if err := (&Roster{store: files}).awaitLease(t.Context(), s); err != nil || time.Since(began) != c.want {
				t.Errorf("%s: waited %v, %v; want %v", name, time.Since(began), err, c.want)
			}
		})
	}
}
