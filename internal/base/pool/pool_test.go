package pool

import (
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestWorkKeepsToEachLimitAndLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var goroutines sync.WaitGroup
		p := Pool{Limit: 3, LimitPerKey: 2, MaxHeld: 7, Go: goroutines.Go}
		var mu sync.Mutex
		began := map[string]int{}
		submit := func(key string) bool {
			return p.Submit(key, func() {
				mu.Lock()
				began[key]++
				mu.Unlock()
				time.Sleep(time.Second)
			})
		}
		for _, key := range "aaaaabc" {
			if !submit(string(key)) {
				t.Fatalf("%c is refused", key)
			}
		}
		if submit("d") {
			t.Error("a full pool takes more")
		}
		for second, want := range []map[string]int{{"a": 2, "b": 1}, {"a": 4, "b": 1, "c": 1}, {"a": 5, "b": 1, "c": 1}} {
			synctest.Wait()
			mu.Lock()
			if !maps.Equal(began, want) {
				t.Errorf("in second %d, %v have begun; want %v", second, began, want)
			}
			mu.Unlock()
			time.Sleep(time.Second)
		}
		if goroutines.Wait(); p.held+p.workers+len(p.keys)+len(p.ready) > 0 || !submit("d") {
			t.Error("an idle pool holds something, or refuses work")
		}
		goroutines.Wait()
	})
}

func TestWorkMaySubmitMore(t *testing.T) {
	var goroutines sync.WaitGroup
	var runs atomic.Int64
	p := Pool{Limit: 4, LimitPerKey: 1, MaxHeld: 1 << 11, Go: goroutines.Go}
	var branch func(depth int)
	branch = func(depth int) {
		if runs.Add(1); depth < 10 {
			p.Submit("left", func() { branch(depth + 1) })
			p.Submit("right", func() { branch(depth + 1) })
		}
	}
	branch(0)
	if goroutines.Wait(); runs.Load() != 1<<11-1 {
		t.Errorf("%d ran, want %d", runs.Load(), 1<<11-1)
	}
}
