package identity_test

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/rootmeta/rootmeta/internal/app/identity"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// A path is one path of a ZooKeeper, under one spelling of its address.
type path struct {
	address string
	*node
}

type node struct {
	mu         sync.Mutex
	data       []byte
	beforeSwap func() error
}

func newPath(address string) path { return path{address, &node{}} }

func (p path) Address() string { return p.address }

func (n *node) Read(context.Context) ([]byte, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.data, nil
}

func (n *node) Swap(_ context.Context, old, stamp []byte) (bool, error) {
	n.mu.Lock()
	hook := n.beforeSwap
	n.beforeSwap = nil
	n.mu.Unlock()
	if hook != nil {
		if err := hook(); err != nil {
			return false, err
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if !bytes.Equal(n.data, old) {
		return false, nil
	}
	n.data = stamp
	return true, nil
}

func files(t *testing.T, s store.Store) map[string]string {
	t.Helper()
	all := map[string]string{}
	var walk func(dir string)
	walk = func(dir string) {
		names, err := s.List(t.Context(), dir)
		must(t, err)
		for _, name := range names {
			if strings.HasSuffix(name, "/") {
				walk(dir + name)
				continue
			}
			data, err := s.Get(t.Context(), dir+name)
			must(t, err)
			all[dir+name] = string(data)
		}
	}
	walk("")
	return all
}

func storeOf(t *testing.T, files map[string]string) store.Store {
	t.Helper()
	s := store.NewMemory()
	for name, data := range files {
		must(t, s.Create(t.Context(), name, []byte(data)))
	}
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func join(t *testing.T, s store.Store, p path) error {
	return identity.NewGuard(s, false).Admit(t.Context(), p)
}

func adopt(t *testing.T, s store.Store, p path) error {
	return identity.NewGuard(s, true).Admit(t.Context(), p)
}

func founded(t *testing.T, address string) (store.Store, path) {
	t.Helper()
	s, p := store.NewMemory(), newPath(address)
	must(t, join(t, s, p))
	return s, p
}

// refused checks for a one-line refusal that changed nothing.
func refused(t *testing.T, admit func(*testing.T, store.Store, path) error, s store.Store, p path, mention string) {
	t.Helper()
	stored, stamp := files(t, s), p.data
	err := admit(t, s, p)
	if !errors.Is(err, region.ErrInvalid) && !errors.Is(err, region.ErrDamaged) {
		t.Fatalf("got %v, want a refusal", err)
	}
	if !strings.Contains(err.Error(), mention) || strings.Contains(err.Error(), "\n") {
		t.Errorf("the refusal %q is not one line with %q", err, mention)
	}
	if !maps.Equal(files(t, s), stored) || !bytes.Equal(p.data, stamp) {
		t.Errorf("the refused process left %v and the stamp %s", files(t, s), p.data)
	}
}

func TestAMistypedStoreIsRefusedEvenWithAdopt(t *testing.T) {
	_, p := founded(t, "zk://a")
	other, _ := founded(t, "zk://b")
	refused(t, join, store.NewMemory(), p, "holds no cluster")
	refused(t, adopt, store.NewMemory(), p, "holds no cluster")
	refused(t, join, other, p, "belongs to cluster")
	refused(t, adopt, other, p, "belongs to cluster")
}

func TestAMistypedZooKeeperIsNotTakenForAWipe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := founded(t, "zk://a")
		refused(t, join, s, newPath("zk://typo"), "--adopt")
	})
}

func TestAWipeAtTheRecordedAddressIsStampedAgain(t *testing.T) {
	s, p := founded(t, "zk://a")
	wiped := newPath("zk://a")
	must(t, join(t, s, wiped))
	if !bytes.Equal(wiped.data, p.data) {
		t.Errorf("the stamp is %s, want %s", wiped.data, p.data)
	}
}

func TestAStampedPathMayBeSpelledAnyWay(t *testing.T) {
	s, p := founded(t, "zk://a")
	must(t, join(t, s, path{"zk://alias", p.node}))
}

func TestAdoptingShutsOutTheAbandonedZooKeeper(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, old, next := store.NewMemory(), newPath("zk://old"), newPath("zk://next")
		running := identity.NewGuard(s, true)
		must(t, running.Admit(t.Context(), old))

		must(t, adopt(t, s, next))
		adopted := files(t, s)
		must(t, adopt(t, s, next))
		must(t, join(t, s, next))
		if !maps.Equal(files(t, s), adopted) {
			t.Error("adopting twice changed the store twice")
		}
		refused(t, join, s, old, "zk://next")
		refused(t, join, s, newPath("zk://old"), "zk://next")
		refused(t, func(t *testing.T, _ store.Store, p path) error { return running.Admit(t.Context(), p) }, s, old, "zk://next")

		must(t, adopt(t, s, old))
		refused(t, join, s, next, "zk://old")
	})
}

func TestAServerMayStartJustBeforeTheMasterThatAdopts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := founded(t, "zk://old")
		next, joined := newPath("zk://next"), make(chan error)
		go func() { joined <- join(t, s, next) }()
		synctest.Wait()
		must(t, adopt(t, s, next))
		must(t, <-joined)
	})
}

func TestAnyProcessFinishesAnInterruptedAdoption(t *testing.T) {
	s, _ := founded(t, "zk://old")
	next, crash := newPath("zk://next"), errors.New("crash")
	next.beforeSwap = func() error { return crash }
	if err := adopt(t, s, next); !errors.Is(err, crash) {
		t.Fatal(err)
	}
	must(t, join(t, s, next))
}

func TestAnOlderCopyOfTheStoreIsRefused(t *testing.T) {
	s, _ := founded(t, "zk://old")
	backup, next := storeOf(t, files(t, s)), newPath("zk://next")
	must(t, adopt(t, s, next))
	refused(t, adopt, backup, next, "older copy")
}

func TestAStoreThatIsEmptiedUnderAProcessIsNotFoundedAgain(t *testing.T) {
	s := store.NewMemory()
	guard := identity.NewGuard(s, false)
	must(t, guard.Admit(t.Context(), newPath("zk://a")))
	must(t, s.Delete(t.Context(), "cluster", "coordinator/1"))
	refused(t, func(t *testing.T, _ store.Store, p path) error { return guard.Admit(t.Context(), p) }, s, newPath("zk://a"), "emptied")
}

func TestProcessesRaceSafelyToFoundACluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 100 {
			s, p := store.NewMemory(), newPath("zk://a")
			var processes sync.WaitGroup
			for _, spelling := range []path{p, p, p, {"zk://alias", p.node}} {
				processes.Go(func() {
					if err := join(t, s, spelling); err != nil {
						t.Error(err)
					}
				})
			}
			processes.Wait()
			if got := files(t, s); len(got) != 2 {
				t.Fatalf("the store holds %v, want one id and one coordinator", got)
			}
		}
	})
}

func TestOfTwoZooKeepersOnlyOneGetsAFreshStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 100 {
			s, a, b := store.NewMemory(), newPath("zk://a"), newPath("zk://b")
			other := make(chan error)
			go func() { other <- join(t, s, b) }()
			errA, errB := join(t, s, a), <-other
			if (errA == nil) == (errB == nil) || (errA == nil) != (a.data != nil) || (errB == nil) != (b.data != nil) {
				t.Fatalf("a: %v, stamp %s; b: %v, stamp %s", errA, a.data, errB, b.data)
			}
		}
	})
}

func TestTheStoreThatLosesAFreshPathIsLeftEmpty(t *testing.T) {
	loser, p := store.NewMemory(), newPath("zk://a")
	p.beforeSwap = func() error { return join(t, store.NewMemory(), p) }
	if err := join(t, loser, p); !errors.Is(err, region.ErrInvalid) {
		t.Fatalf("got %v, want a refusal", err)
	}
	if left := files(t, loser); len(left) > 0 {
		t.Errorf("it holds %v", left)
	}
}

func TestStandaloneTakesAClustersStoreOnlyByAdopting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, p := founded(t, "zk://a")
		unasked := func(t *testing.T, s store.Store, _ path) error { return identity.Standalone(t.Context(), s, false) }
		refused(t, unasked, s, p, "--adopt")
		must(t, identity.Standalone(t.Context(), s, true))
		once := files(t, s)
		must(t, unasked(t, s, p))
		if !maps.Equal(files(t, s), once) {
			t.Error("a restart changed the store")
		}
		refused(t, join, s, p, "standalone")
		must(t, adopt(t, s, p))
	})
}

func TestAStoreThatCannotBeUnderstoodIsRefusedByName(t *testing.T) {
	standalone := func(t *testing.T, s store.Store, _ path) error { return identity.Standalone(t.Context(), s, true) }
	for mention, contents := range map[string]map[string]string{
		"format 4":                 {"cluster": `{"format": 4, "id": ["new", "shape"]}`},
		"cluster is damaged":       {"cluster": `{"format": 1, "i`},
		"not written by rootmeta":  {"cluster": `{}`},
		"cluster is missing":       {"shards/root/0/claim": "x"},
		"coordinator/2 is damaged": {"cluster": `{"format": 1, "id": "ab"}`, "coordinator/2": ""},
	} {
		refused(t, adopt, storeOf(t, contents), newPath("zk://a"), mention)
		refused(t, standalone, storeOf(t, contents), newPath("zk://a"), mention)
	}
	refused(t, adopt, store.NewMemory(), path{"zk://a", &node{data: []byte("another program's")}}, "zk://a/cluster")
}

func TestAStandaloneClustersDirectoryIsNotTakenForAnEmptyStore(t *testing.T) {
	refused(t, join, storeOf(t, map[string]string{"store/cluster": `{"format": 1, "id": "ab"}`}), newPath("zk://a"), "has one inside it")
}

func TestOnlyARunningMasterAnswersARollCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := store.NewMemory()
		master, stop := context.WithCancel(t.Context())
		defer stop()
		go identity.AnswerRollCalls(master, s)
		for _, want := range []bool{true, false} {
			if alive, err := identity.MasterAlive(t.Context(), s); alive != want || err != nil || len(files(t, s)) > 0 {
				t.Errorf("got %v, %v, and the files %v; want %v", alive, err, files(t, s), want)
			}
			stop()
		}
	})
}
