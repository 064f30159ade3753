package suspects

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/store"
)

// A process has a docket, and has just been given a dead server's regions.
type process struct {
	*Docket
	t         *testing.T
	files     *store.Memory
	startCode uint64
	cutOff    atomic.Bool
	stop      func()
}

func start(t *testing.T, files *store.Memory, startCode uint64, build string) *process {
	p := &process{t: t, files: files, startCode: startCode}
	p.Docket = New(files.View(func(store.Call) error {
		if p.cutOff.Load() {
			return errors.New("the process has ended")
		}
		return nil
	}), build, slog.New(slog.DiscardHandler))
	ctx, cancel := context.WithCancel(t.Context())
	p.stop = func() {
		cancel()
		synctest.Wait()
	}
	go p.Keep(ctx)
	<-p.Review()
	return p
}

func (p *process) admit(key string, again bool) (done func(), err error) {
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Second)
	defer cancel()
	return p.Admit(ctx, Attempt{Table: "t", Key: key, Method: "m", StartCode: p.startCode, Again: again})
}

func (p *process) begin(key string, again bool) (done func()) {
	p.t.Helper()
	done, err := p.admit(key, again)
	storetest.Must(p.t, err)
	return done
}

// die ends the process without a word, and returns the next.
func (p *process) die(build string) *process {
	p.cutOff.Store(true)
	p.stop()
	storetest.Must(p.t, shard.DeclareDead(p.t.Context(), p.files, p.startCode))
	return start(p.t, p.files, p.startCode+1, build)
}

func (p *process) expectParked(key string, want bool) {
	p.t.Helper()
	done, err := p.admit(key, false)
	if _, parked := errors.AsType[ParkedError](err); parked != want || !parked && err != nil {
		p.t.Fatalf("%s: got %v", key, err)
	} else if !parked {
		done()
	}
}

func TestALoneSuspectIsParkedForEverLongerUntilItIsAcquitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, store.NewMemory(), 1, "old")
		p.begin("innocent", false)
		p.begin("bad", true)
		for _, parking := range []time.Duration{time.Minute, 4 * time.Minute} {
			p = p.die("old")
			time.Sleep(parking - time.Second)
			p.expectParked("bad", true)
			p.expectParked("innocent", false)
			if parked := p.Parked(); len(parked) != 1 || parked[0] != (Run{"t", "bad", "m"}) {
				t.Fatalf("parked are %v", parked)
			}
			time.Sleep(time.Second)
			p.begin("bad", false)
		}
		p = p.die("new")
		p.expectParked("bad", false)
		p = p.die("old")
		time.Sleep(time.Hour)
		p.expectParked("bad", false)
		time.Sleep(time.Second)
		if left, _ := p.files.List(t.Context(), dir); len(left) > 0 {
			t.Errorf("an acquittal has left %v", left)
		}
	})
}

func TestOfSeveralSuspectsOnlyTheOneOnTrialIsBlamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, store.NewMemory(), 1, "b")
		p.begin("innocent", true)
		p.begin("bad", true)
		p = p.die("b")
		done := p.begin("innocent", true)
		if _, err := p.admit("bad", true); !errors.Is(err, errWaiting) {
			t.Fatalf("a second trial has begun: %v", err)
		}
		done()
		p.begin("bad", true)
		p.begin("newcomer", true)
		p = p.die("b")
		p.expectParked("bad", true)
		p.expectParked("innocent", false)
		p.expectParked("newcomer", false)
	})
}

func TestAfterAFailoverANewCallIsASuspectToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, store.NewMemory(), 1, "b")
		p.FailedOver()
		time.Sleep(time.Hour)
		p.begin("bad", false)
		p.die("b").expectParked("bad", true)
	})
}

func TestNobodyIsBlamedForADeathAfterItsRunOrAmidOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, store.NewMemory(), 1, "b")
		p.begin("over", true)()
		p = p.die("b")
		p.expectParked("over", false)
		p.begin("first", true)()
		p.begin("busy", true)
		p = p.die("b")
		p.expectParked("busy", false)
	})
}

func TestALiveServersNoteBlamesNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := store.NewMemory()
		start(t, files, 1, "b").begin("slow", true)
		start(t, files, 2, "b").expectParked("slow", false)
	})
}

func TestAProcessThatWasOnlyCutOffWithdrawsItsNote(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, store.NewMemory(), 1, "build")
		defer p.stop()
		done := p.begin("k", true)
		p.cutOff.Store(true)
		done()
		storetest.Must(t, shard.DeclareDead(t.Context(), p.files, p.startCode))
		next := start(t, p.files, 2, "build")
		defer next.stop()
		next.expectParked("k", true)

		time.Sleep(retryEvery)
		p.cutOff.Store(false)
		time.Sleep(retryEvery + reviewParkedEvery)
		next.expectParked("k", false)
	})
}
