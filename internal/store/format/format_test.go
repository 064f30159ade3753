package format

import (
	"errors"
	"testing"

	"github.com/rootmeta/rootmeta/internal/store"
)

func TestAnUpgradeThatIsCutShortAnywhereLeavesOneFormatOrTheOther(t *testing.T) {
	for stopAt, stopped := 0, true; stopped; stopAt++ {
		files, calls := store.NewMemory(), 0
		if err := (Cluster{1, "id"}).write(t.Context(), files, File); err != nil {
			t.Fatal(err)
		}
		stopped = Raise(t.Context(), files.View(func(store.Call) error {
			if calls++; calls > stopAt {
				return errors.New("killed")
			}
			return nil
		})) != nil
		released, _ := read(t.Context(), files, File) // which is all that the first release reads
		got, err := Read(t.Context(), files)
		if want := (Cluster{Current, "id"}); err != nil || got != want && (!stopped || got != released) {
			t.Errorf("stopped at call %d: %v, %v; the release sees %v", stopAt, got, err, released)
		}
		if err := Raise(t.Context(), files); err != nil {
			t.Fatal(err)
		}
		if got, err := read(t.Context(), files, File); got.Format != Current || err != nil {
			t.Errorf("stopped at call %d, and repeated: %v, %v", stopAt, got, err)
		}
	}
}
