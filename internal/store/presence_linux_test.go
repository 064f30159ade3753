package store_test

import (
	"testing"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/store"
)

func TestAPresenceLastsUntilItIsWithdrawn(t *testing.T) {
	dir := t.TempDir()
	own, err := store.OpenDirectory(dir)
	storetest.Must(t, err)
	other, err := store.OpenDirectory(dir)
	storetest.Must(t, err)
	const id = 1_800_000_000_000
	expect := func(id uint64, want bool) {
		t.Helper()
		if got, err := store.Present(other, id); err != nil || got != want {
			t.Fatalf("%d is present: %v, %v; want %v", id, got, err, want)
		}
	}
	expect(id, false)
	withdraw := store.ShowPresence(own, id)
	expect(id, true)
	expect(id, true) // To look, and close the file, frees nothing.
	expect(id+1, false)
	withdraw()
	expect(id, false)
	storetest.Lists(t, own, "", "")

	if _, err := store.Present(store.NewMemory(), id); err == nil {
		t.Error("a store that shows no presence says that somebody is absent")
	}
}
