package postgres

import (
	"errors"
	"io/fs"
	"sync/atomic"
	"testing"

	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

const passAnHour = "UPDATE rootmeta_blobs SET expires = expires - interval '1 hour'"

func hasBlobs(t *testing.T, p *fixture.PostgresServer, bucket store.Store, want int) {
	t.Helper()
	names, err := bucket.List(t.Context(), "blobs")
	must(t, err)
	if rows := number(t, p, "SELECT count(*) FROM rootmeta_blobs WHERE data IS NULL"); rows != want || len(names) != want {
		t.Fatalf("there are %d rows and %d objects, want %d", rows, len(names), want)
	}
}

func TestASweepTakesJustTheBytesThatNoFileHas(t *testing.T) {
	p, bucket := server(t), store.NewMemory()
	early := open(t, p.URL(), nil)
	for _, name := range []string{"early", "early and deleted"} {
		must(t, early.Create(t.Context(), name, []byte(large)))
	}
	s := open(t, p.URL(), bucket)
	for _, name := range []string{"kept", "deleted"} {
		must(t, s.Create(t.Context(), name, []byte(large)))
	}
	is(t, s.Create(t.Context(), "kept", []byte(large)), fs.ErrExist)
	must(t, s.Delete(t.Context(), "deleted", "early and deleted"))
	must(t, s.sweep(t.Context()))
	hasBlobs(t, p, bucket, 3) // A database that goes back in time would name them again.
	if n := number(t, p, "SELECT count(data) FROM rootmeta_blobs"); n != 1 {
		t.Errorf("the database has the bytes of %d files", n)
	}

	p.SQL(passAnHour)
	must(t, early.sweep(t.Context()))
	hasBlobs(t, p, bucket, 3)
	must(t, s.sweep(t.Context()))
	hasBlobs(t, p, bucket, 1)
	holds(t, s, "kept", large)
	holds(t, s, "early", large)
}

func TestPeekReadsAPartOfASmallFileOrALargeOne(t *testing.T) {
	s := open(t, server(t).URL(), nil)
	for name, padding := range map[string]string{"small": "", "d/large": large} {
		must(t, s.Create(t.Context(), name, []byte(padding+"abcd")))
		for offset, want := range []string{"ab", "bc", "cd", "d", ""} {
			if got, err := s.Peek(t.Context(), name, int64(len(padding)+offset), 2); err != nil || string(got) != want {
				t.Errorf("%s at %d: got %q, %v; want %q", name, offset, got, err, want)
			}
		}
	}
	_, err := s.Peek(t.Context(), "large", 0, 2)
	is(t, err, fs.ErrNotExist)
}

func TestAPeekAtNothingSeesWhetherTheBytesAreThere(t *testing.T) {
	p, bucket := server(t), store.NewMemory()
	early := open(t, p.URL(), nil)
	must(t, early.Create(t.Context(), "in a row", []byte(large)))
	s := open(t, p.URL(), bucket)
	must(t, s.Create(t.Context(), "in the bucket", []byte(large)))
	put(t, s, "small")
	peek := func(name string) error {
		_, err := s.Peek(t.Context(), name, 0, 0)
		return err
	}
	must(t, errors.Join(peek("in a row"), peek("in the bucket"), peek("small")))
	_, err := s.Peek(t.Context(), "in the bucket", 0, 1)
	is(t, err, errors.ErrUnsupported)

	names, err := bucket.List(t.Context(), "blobs")
	must(t, err)
	must(t, bucket.Delete(t.Context(), "blobs/"+names[0]))
	p.SQL("DELETE FROM rootmeta_blobs WHERE data IS NOT NULL")
	for _, name := range []string{"in a row", "in the bucket", "absent"} {
		is(t, peek(name), fs.ErrNotExist)
	}
}

// once returns a view of a bucket that does something at the first call of a kind on a blob.
func once(bucket *store.Memory, op string, done bool, do func() error) store.Store {
	var happened atomic.Bool
	return bucket.View(func(call store.Call) error {
		if call.Op != op || call.Done != done || call.Name == storeFile || happened.Swap(true) {
			return nil
		}
		return do()
	})
}

func TestABlobThatIsDoomedIsNotPublished(t *testing.T) {
	p, bucket := server(t), store.NewMemory()
	sweeper := open(t, p.URL(), once(bucket, "delete", true, func() error { return fs.ErrPermission })) // It leaves the row.
	s := open(t, p.URL(), once(bucket, "create", true, func() error {
		p.SQL(passAnHour)
		is(t, sweeper.sweep(t.Context()), fs.ErrPermission)
		return nil
	}))
	must(t, s.Create(t.Context(), "a", []byte(large)))
	must(t, sweeper.sweep(t.Context()))
	holds(t, s, "a", large)
	hasBlobs(t, p, bucket, 1)
}

func TestAnUploadWhoseRowHasGoneIsMadeAgainAndLeavesNothing(t *testing.T) {
	p, bucket := server(t), store.NewMemory()
	s := open(t, p.URL(), once(bucket, "create", false, func() error {
		p.SQL("DELETE FROM rootmeta_blobs") // As a sweep or a crash does.
		return nil
	}))
	must(t, s.Create(t.Context(), "a", []byte(large)))
	holds(t, s, "a", large)
	hasBlobs(t, p, bucket, 1)
}

func TestBytesThatAreMissingAreDamageOnlyUnderARowThatSurvives(t *testing.T) {
	p, bucket := server(t), store.NewMemory()
	s := open(t, p.URL(), bucket)
	must(t, s.Create(t.Context(), "a", []byte(large)))
	holds(t, open(t, p.URL(), once(bucket, "get", false, func() error {
		must(t, s.Delete(t.Context(), "a"))
		p.SQL(passAnHour)
		must(t, s.sweep(t.Context()))
		return s.Create(t.Context(), "a", []byte(large+"again"))
	})), "a", large+"again")

	names, err := bucket.List(t.Context(), "blobs")
	must(t, err)
	must(t, bucket.Delete(t.Context(), "blobs/"+names[0]))
	_, err = s.Get(t.Context(), "a")
	is(t, err, region.ErrDamaged, names[0])
	p.SQL("DELETE FROM rootmeta_blobs")
	_, err = s.Get(t.Context(), "a")
	is(t, err, region.ErrDamaged)
}

func TestAStoreAndItsBucketTakeNoOther(t *testing.T) {
	p, bucket := server(t), store.NewMemory()
	s := open(t, p.URL(), bucket)
	must(t, s.Own(t.Context(), "zk/a"))
	must(t, s.Close())
	is(t, refusal(t, p.URL(), nil), region.ErrInvalid, "--bucket")
	wrong := store.NewMemory()
	is(t, refusal(t, p.URL(), wrong), region.ErrInvalid, "--bucket")
	lists(t, wrong, "", "")
	is(t, refusal(t, p.NewDatabase(), bucket), region.ErrInvalid, "--bucket")

	p.SQL("CREATE DATABASE clone TEMPLATE rootmeta OWNER rootmeta")
	is(t, open(t, fixture.PostgresURL(p.Address(), "clone"), bucket).Own(t.Context(), "zk/a"), region.ErrInvalid, "belongs to database rootmeta")
	s = open(t, p.URL(), bucket)
	is(t, s.Own(t.Context(), "zk/b"), region.ErrInvalid, "zk/a") // A clone on another server has the same name.
	must(t, s.Own(t.Context(), "zk/a"))
}
