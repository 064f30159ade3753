package format

import (
	"errors"
	"testing"

	"github.com/rootmeta/rootmeta/internal/store"
)

// released returns a store as a release of that format left it.
func released(t *testing.T, format uint64) *store.Memory {
	files, c := store.NewMemory(), Cluster{format, "id"}
	err := c.write(t.Context(), files, File)
	if format == 2 {
		err = errors.Join(err, c.write(t.Context(), files, copyName(2)))
	}
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestARaiseThatIsCutShortAnywhereLeavesOneFormatOrTheOther(t *testing.T) {
	for old := uint64(1); old < Current; old++ {
		for stopAt, stopped := 0, true; stopped; stopAt++ {
			files, calls := released(t, old), 0
			stopped = Raise(t.Context(), files.View(func(store.Call) error {
				if calls++; calls > stopAt {
					return errors.New("killed")
				}
				return nil
			})) != nil
			got, err := Read(t.Context(), files)
			if err != nil || got != (Cluster{Current, "id"}) && (!stopped || got != Cluster{old, "id"}) {
				t.Errorf("format %d, stopped at call %d: %v, %v", old, stopAt, got, err)
			}
			if err := Raise(t.Context(), files); err != nil {
				t.Fatal(err)
			}
			if got, err := read(t.Context(), files, File); got.Format != Current || err != nil {
				t.Errorf("format %d, stopped at call %d, and repeated: %v, %v", old, stopAt, got, err)
			}
		}
	}
}

func TestAnOlderNodeThatMakesTheFileAgainDoesNotUndoARaise(t *testing.T) {
	files, remade := released(t, 2), false
	err := Raise(t.Context(), files.View(func(call store.Call) error {
		if call.Op == "delete" && call.Name == File && call.Done && !remade {
			remade = true
			return Cluster{2, "id"}.write(t.Context(), files, File)
		}
		return nil
	}))
	if got, _ := read(t.Context(), files, File); got.Format != Current || !remade || err != nil {
		t.Errorf("the file was made again: %v; it says %v, after %v", remade, got, err)
	}
	if _, err := read(t.Context(), files, copyName(2)); err == nil {
		t.Error("the copy of format 2 is left")
	}
}

func TestAReleasedUpgradeThatWasCutShortIsFinished(t *testing.T) {
	files := released(t, 2)
	if err := files.Delete(t.Context(), File); err != nil {
		t.Fatal(err)
	}
	if got, err := Read(t.Context(), files); got != (Cluster{2, "id"}) || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
}
