package objects

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"
	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/wakeup"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// maxTimers of a region are in memory. The rest are searched for when the time of the first of them comes.
	// A region that has many more keeps a part of them, so that it is searched only mostSearches times for them all.
	maxTimers, mostSearches = 8192, 8
	// longestRetryPause leaves a timer that has failed time to wait for room, and still be tried within a minute.
	longestRetryPause = 30 * time.Second
	// A region keeps its flag for a while after its last timer, since another may follow.
	flagLinger = 30 * time.Second
	// The wall clock is looked at this often, as it may jump.
	longestNap = 10 * time.Second
)

// A schedule fires a region's timers. It has a goroutine only while the region has flags.
type schedule struct {
	p       *partition
	looking atomic.Bool
	marking *semaphore.Weighted
	changed wait.Signal

	mu      sync.Mutex
	running bool
	timers  *btree.BTreeG[timer] // all that come before the horizon, unless a search is due
	horizon timer
	room    int // for timers
	// held are the timers that are firing, or wait to be tried again. A search passes over them.
	held map[timer]bool
	// working has the jobs that are under way or wait for room, and reported is when their age was last reported.
	working  map[timer]progress
	reported time.Time
	failed   int // messages, as the last whole search counted them
	// lastPause is the latest end of any pause. If that is too far off, the clock has been set back.
	lastPause int64
	// searchAt is when to search the whole region again, since something failed. It is zero if nothing has.
	searchAt  time.Time
	searched  time.Time
	backoff   wait.Backoff
	unsettled int  // writes, firings and looks that may yet bring a timer
	unhandled bool // There are alarms, and this server has no handler for them.
	flags     []wakeup.Flag
	flagged   bool // One of them is this owner's.
}

// A progress is what is known of a job that has not ended.
type progress struct {
	dueMicros int64 // since when it has been due, or a later time
	again     bool  // It has come due again meanwhile.
}

func (s *schedule) init(p *partition) {
	s.p, s.marking, s.horizon = p, semaphore.NewWeighted(1), never
	s.room, s.held, s.working = maxTimers, map[timer]bool{}, map[timer]progress{}
	s.timers = btree.NewBTreeGOptions(timer.before, btree.Options{NoLocks: true})
	s.backoff = wait.Backoff{First: 50 * time.Millisecond, Longest: time.Minute - longestNap}
}

// update changes the schedule, and sees to it that its goroutine knows.
func (s *schedule) update(change func()) {
	s.mu.Lock()
	first, _ := s.timers.Min()
	searchAt := s.searchAt
	change()
	now, some := s.timers.Min()
	news := !some || now != first || s.searchAt != searchAt
	start := !s.running && len(s.flags) > 0
	s.running = s.running || start
	s.mu.Unlock()
	if start {
		s.p.server.start(s.run)
	} else if news {
		s.changed.Notify()
	}
}

// add needs mu, as does doubt.
func (s *schedule) add(t timer) {
	if t.paused {
		s.lastPause = max(s.lastPause, t.micros)
	}
	if t.part == objectrow.Alarm && s.p.alarmHandler() == nil {
		s.unhandled = true
	} else if t.before(s.horizon) {
		if s.timers.Set(t); s.timers.Len() > s.room {
			s.horizon, _ = s.timers.PopMax()
		}
	}
}

// doubt has the region searched again, since a timer may be missing.
func (s *schedule) doubt() {
	if s.searchAt.IsZero() || time.Until(s.searchAt) > s.backoff.Longest {
		s.searchAt = time.Now().Add(s.backoff.Next())
	}
}

func (s *schedule) remove(timers []timer) {
	if len(timers) > 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, t := range timers {
			s.timers.Delete(t)
		}
	}
}

// begin flags the region, ahead of a write that sets timers. The flag stays at least until done is called,
// which it must be even after an error. Unless the write is known to be durable, the region is then searched.
func (s *schedule) begin(ctx context.Context, timers ...timer) (done func(durable bool), err error) {
	s.mu.Lock()
	s.unsettled++
	flagged := s.flagged
	s.mu.Unlock()
	if !flagged {
		err = s.flag(ctx)
	}
	return func(durable bool) { s.settle(durable, timers...) }, err
}

func (s *schedule) settle(sure bool, timers ...timer) {
	s.update(func() {
		if s.unsettled--; !sure {
			s.doubt()
		}
		for _, t := range timers {
			s.add(t)
		}
	})
}

// release is settle for a timer that has fired.
func (s *schedule) release(fired timer, sure bool, timers ...timer) {
	s.mu.Lock()
	delete(s.held, fired)
	timers = slices.DeleteFunc(timers, func(t timer) bool { return s.held[t] })
	s.mu.Unlock()
	s.settle(sure, timers...)
}

// finish is settle for a job. Unless that is done, it is next due at some time.
func (s *schedule) finish(job timer, done bool, nextMicros int64, err error) {
	s.update(func() {
		if s.unsettled--; err != nil {
			s.doubt()
		}
		if s.working[job].again {
			s.add(job)
		}
		delete(s.working, job)
		if job.micros = nextMicros; !done && err == nil {
			s.add(job)
		}
	})
}

// date notes since when a job that is under way has been due.
func (s *schedule) date(job timer, dueMicros int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.working[job] = progress{dueMicros: dueMicros, again: s.working[job].again}
}

// report gives the age of the oldest job, once in a while. An attempt gives its own only as it ends, which a task
// that hangs never does, nor those that wait behind it.
func (s *schedule) report(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.working) == 0 || now.Sub(s.reported) < longestNap {
		return
	}
	s.reported = now
	oldest := now.UnixMicro()
	for _, job := range s.working {
		oldest = min(oldest, job.dueMicros)
	}
	s.p.server.config.Observer.Pending(s.p.route.Table, now.Sub(time.UnixMicro(oldest)))
}

func (s *schedule) countFailed(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.p.ctx.Err() != nil {
		n = 0
	}
	if n != s.failed {
		s.p.server.config.Observer.Failed(s.p.route.Table, n-s.failed)
	}
	s.failed = n
}

func (s *schedule) flag(ctx context.Context) error {
	if err := s.marking.Acquire(ctx, 1); err != nil {
		return region.Errorf(region.ErrUnavailable, "marking region %s: %v", s.p.route.Name(), err)
	}
	defer s.marking.Release(1)
	s.mu.Lock()
	flagged := s.flagged
	s.mu.Unlock()
	if flagged {
		return nil
	}
	m, err := wakeup.Set(ctx, s.p.server.config.Store, s.p.route.Region, s.p.route.Epoch)
	if err == nil {
		s.update(func() { s.flags, s.flagged = append(s.flags, m), true })
	}
	return err
}

// look takes up what earlier owners have flagged. It does that once, and does not wait.
func (s *schedule) look() {
	if s.looking.Load() || s.looking.Swap(true) {
		return
	}
	s.p.server.start(func() {
		for backoff := (wait.Backoff{First: 50 * time.Millisecond, Longest: longestNap}); ; {
			flags, err := wakeup.Of(s.p.ctx, s.p.server.config.Store, s.p.route.Region)
			if flags = slices.DeleteFunc(flags, func(m wakeup.Flag) bool { return m.Epoch >= s.p.route.Epoch }); len(flags) > 0 {
				s.update(func() { s.flags, s.searchAt = append(s.flags, flags...), time.Now() })
			}
			if err == nil || backoff.Sleep(s.p.ctx) != nil {
				return
			}
		}
	})
}

// run does what is due, until nothing can be any more.
func (s *schedule) run() {
	for idleSince := time.Now(); s.p.ctx.Err() == nil; {
		changed := s.changed.Next()
		now := time.Now()
		s.report(now)
		step, nap, idle := s.next(now)
		if !idle {
			idleSince = time.Now()
		} else if time.Since(idleSince) >= flagLinger && s.retire() {
			return
		}
		if step != nil {
			step()
		} else {
			_ = wait.For(s.p.ctx, changed, nap) // The loop's condition sees the same error.
		}
	}
}

// next returns what to do now, or else how long to wait. What has failed comes last, lest it starve the rest.
func (s *schedule) next(now time.Time) (step func(), nap time.Duration, idle bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastPause > now.Add(method.LongestPause).UnixMicro() {
		s.lastPause, s.searchAt = 0, now
	}
	first, some := s.timers.Min()
	if !some {
		first = s.horizon
	}
	due := first.micros <= now.UnixMicro()
	switch doubtful := s.doubtfulFor(first); {
	case due && some && doubtful > 0: // A later search finds it again.
		s.timers.Delete(first)
		s.searchAt = cmp.Or(s.searchAt, now.Add(min(doubtful+time.Second, trustedAfter)))
		return func() {}, 0, false
	case due && some && first.posted():
		s.timers.Delete(first)
		was, busy := s.working[first.job()]
		s.working[first.job()] = progress{dueMicros: cmp.Or(was.dueMicros, now.UnixMicro()), again: busy}
		if busy {
			return func() {}, 0, false
		}
		s.unsettled++
		return func() { s.work(first) }, 0, false
	case due && some:
		s.timers.Delete(first)
		s.unsettled++
		s.held[first] = true
		return func() { s.fire(first) }, 0, false
	case due:
		s.horizon = never
		return func() { s.search(first) }, 0, false
	case !s.searchAt.IsZero() && !now.Before(s.searchAt):
		if s.horizon, s.searchAt = never, (time.Time{}); now.Sub(s.searched) > 2*s.backoff.Longest {
			s.backoff.Reset()
		}
		s.searched = now
		return func() { s.search(timer{}) }, 0, false
	}
	nap = time.Duration(min(first.micros-now.UnixMicro(), longestNap.Microseconds())) * time.Microsecond
	if !s.searchAt.IsZero() {
		nap = min(nap, s.searchAt.Sub(now))
	}
	return nil, nap, s.idle()
}

// doubtfulFor returns how much later it has to be for a timer to be surely due. Only what erases has to be sure.
func (s *schedule) doubtfulFor(t timer) time.Duration {
	if t.part != objectrow.Expiry && t.part != objectrow.Cleared {
		return 0
	}
	earliest, _ := s.p.server.clock.bounds()
	return min(time.UnixMicro(t.micros).Sub(earliest), trustedAfter)
}

// idle needs mu.
func (s *schedule) idle() bool {
	return s.timers.Len() == 0 && s.horizon == never && s.searchAt.IsZero() && s.unsettled == 0
}

// retire ends the goroutine if it is still idle, and clears the flags. A write that comes later makes another.
func (s *schedule) retire() bool {
	s.mu.Lock()
	idle := s.idle()
	var flags []wakeup.Flag
	if s.running = !idle; idle && !s.unhandled && s.failed == 0 { // Otherwise the next owner has to find those too.
		flags, s.flags, s.flagged = s.flags, nil, false
	}
	s.mu.Unlock()
	_ = wakeup.Clear(s.p.ctx, s.p.server.config.Store, flags...) // The next owner clears what stays.
	return idle
}
