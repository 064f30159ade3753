package disk

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/region"
)

// Any write would be a SIGBUS.
func TestBadgerWritesNothingToAFullDisk(t *testing.T) {
	opened, err := Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	d := opened.(*disk)
	defer func() { _ = errors.Join(os.Mkdir(d.dir, 0o700), d.db.Close()) }() // Badger waits for somewhere to flush to.
	pages := []chunk.Page{"value"}
	spans := []chunk.Span{{Length: len(pages[0])}}
	if err := d.Put(1, pages); err != nil {
		t.Fatal(err)
	}
	written := d.db.MaxVersion()
	d.statfs = func(string, *syscall.Statfs_t) error { return nil }
	for what, err := range map[string]error{"put": d.Put(2, pages), "remove": d.Remove(1, spans)} {
		if !errors.Is(err, region.ErrUnavailable) {
			t.Errorf("%s: got %v, want a refusal", what, err)
		}
	}
	if err := d.Remove(2, spans); err != nil {
		t.Errorf("removing what was never put: %v", err)
	}
	if _ = d.Close(); d.db.IsClosed() || d.db.MaxVersion() != written {
		t.Error("Badger has written, or flushed")
	}
}

func TestACacheWipesOnlyItsOwnFilesAndIsNotShared(t *testing.T) {
	dir := t.TempDir()
	theirs, stale := filepath.Join(dir, "notes.txt"), filepath.Join(dir, pagesDir, "MANIFEST")
	if err := errors.Join(os.Mkdir(filepath.Dir(stale), 0o700), os.WriteFile(theirs, nil, 0o600), os.WriteFile(stale, []byte("junk"), 0o600)); err != nil {
		t.Fatal(err)
	}
	open(t, dir)
	if _, err := os.Stat(theirs); err != nil {
		t.Error(err)
	}
	if _, err := Open(dir); !errors.Is(err, region.ErrInvalid) {
		t.Errorf("a second cache in the directory: %v", err)
	}
}

func open(t *testing.T, dir string) chunk.Pages {
	t.Helper()
	pages, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := pages.Close(); err != nil {
			t.Error(err)
		}
	})
	return pages
}

func TestPagesOfAnySizeComeBack(t *testing.T) {
	d, random := open(t, t.TempDir()), rand.NewChaCha8([32]byte{})
	var pages []chunk.Page
	for _, length := range []int{1, chunk.PageBytes, partBytes, partBytes + 1, 1 << 20} {
		noise := make([]byte, length)
		_, _ = random.Read(noise)
		pages = append(pages, chunk.Page(noise), chunk.Page(strings.Repeat("x", length)))
	}
	if err := d.Put(1, pages); err != nil {
		t.Fatal(err)
	}
	for n, want := range pages {
		if got, err := d.Get(chunk.PageKey{Chunk: 1, N: n}, len(want)); got != want || err != nil {
			t.Errorf("page %d, of %d bytes, came back otherwise: %v", n, len(want), err)
		}
	}
}
