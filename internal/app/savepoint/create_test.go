package savepoint

import (
	"errors"
	"testing"

	"github.com/rootmeta/rootmeta/internal/store"
)

func TestASavepointThatFailsAtItsLastWriteLeavesNothing(t *testing.T) {
	c, _, _ := saved(t, t.TempDir())
	contents, err := Select(t.Context(), c, nil)
	must(t, err)
	files, lost := store.NewMemory(), errors.New("the reply was lost")
	_, err = Create(t.Context(), c, contents, files.View(func(call store.Call) error {
		if call == (store.Call{Op: "create", Name: metadataName, Done: true}) {
			return lost
		}
		return nil
	}), nil)
	left, listErr := files.List(t.Context(), "")
	if !errors.Is(err, lost) || listErr != nil || len(left) > 0 {
		t.Errorf("Create = %v, and left %q, %v", err, left, listErr)
	}
}
