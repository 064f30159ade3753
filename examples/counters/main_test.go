//go:build unix

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/clustertest"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

// TestMain lets the test binary stand in for the program.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_COUNTERS") != "" {
		main()
		return
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type replica struct {
	*exec.Cmd
	endpoint string
}

func startReplica(t *testing.T, cluster string) replica {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-cluster", cluster, "-session-timeout", "2s")
	cmd.Env, cmd.Stderr = append(os.Environ(), "RUN_AS_COUNTERS=1"), t.Output()
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The end of the test's context kills it.
	line, err := bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	return replica{cmd, strings.TrimSpace(strings.TrimPrefix(line, "ready "))}
}

func await(ctx context.Context, t *testing.T, what string, done func() bool) {
	t.Helper()
	for poll := time.Tick(10 * time.Millisecond); !done(); <-poll {
		if ctx.Err() != nil {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// A workload increments keys through any replica, and keeps its own count of each.
type workload struct {
	replicas []replica
	counts   [6]atomic.Uint64
	stop     atomic.Bool
}

func keyOf(i int) string { return string(rune('a' + i)) }

// ask repeats a request, at one replica after another, until it succeeds.
func (w *workload) ask(ctx context.Context, first int, method, query string) (reply string, err error) {
	for i := first; ctx.Err() == nil; i++ {
		if reply, err = call(ctx, method, "http://"+w.replicas[i%len(w.replicas)].endpoint+"/count?"+query); !errors.Is(err, region.ErrUnavailable) {
			return reply, err
		}
	}
	return "", errors.Join(err, ctx.Err())
}

func (w *workload) increment(ctx context.Context, caller int) error {
	key := caller % len(w.counts)
	for seq := 1; !w.stop.Load(); seq++ {
		query := fmt.Sprintf("key=%s&caller=%d&seq=%d", keyOf(key), caller, seq)
		for i := range 1 + seq%2 { // Half are sent again, as if the answer had been lost.
			if _, err := w.ask(ctx, caller+seq/2+i, http.MethodPost, query); err != nil {
				return err
			}
		}
		w.counts[key].Add(1)
	}
	return nil
}

// awaitProgress returns once every counter has risen.
func (w *workload) awaitProgress(ctx context.Context, t *testing.T) {
	t.Helper()
	for i := range w.counts {
		before := w.counts[i].Load()
		await(ctx, t, "counter "+keyOf(i), func() bool { return w.counts[i].Load() > before+5 })
	}
}

func TestNoIncrementIsLostOrCountedTwice(t *testing.T) {
	cluster := clustertest.Start(t, clustertest.Config{})
	w := &workload{}
	for range 3 {
		w.replicas = append(w.replicas, startReplica(t, cluster.Address()))
	}
	killed, frozen, spared := w.replicas[0], w.replicas[1], w.replicas[2]
	must(t, errors.Join(cluster.Split(table, "b"), cluster.Split(table, "c"), cluster.Split(table, "d")))

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	background := func(work func() error) {
		running.Go(func() {
			if err := work(); err != nil {
				t.Error(err)
				cancel()
			}
		})
	}
	for caller := range 2 * len(w.counts) {
		background(func() error { return w.increment(ctx, caller) })
	}
	var reshapes atomic.Uint64
	background(func() (err error) {
		for i := 0; err == nil && ctx.Err() == nil && !w.stop.Load(); i++ {
			key := []string{"e", "f", "b+", "a+"}[i%4]
			err = errors.Join(cluster.Split(table, key), cluster.Merge(table, key))
			reshapes.Add(2)
		}
		return err
	})
	owns := func(r replica) (found bool) {
		for route, err := range cluster.Client().Table(table).Routes(ctx, region.Range{}) {
			must(t, err)
			found = found || route.Endpoint == r.endpoint
		}
		return found
	}

	// The region of "c" is never reshaped, so each victim certainly owns a busy counter.
	must(t, cluster.Move(table, "c", killed.endpoint))
	w.awaitProgress(ctx, t)
	must(t, killed.Process.Kill())
	await(ctx, t, "the killed copy's failover", func() bool { return !owns(killed) })

	must(t, errors.Join(cluster.Move(table, "a", frozen.endpoint), cluster.Move(table, "c", frozen.endpoint)))
	w.awaitProgress(ctx, t)
	must(t, frozen.Process.Signal(syscall.SIGSTOP))
	await(ctx, t, "the frozen copy's failover", func() bool { return !owns(frozen) })
	_, err := w.ask(ctx, 2, http.MethodPost, "key=c&caller=meanwhile&seq=1")
	must(t, err)
	w.counts[2].Add(1)
	must(t, frozen.Process.Signal(syscall.SIGCONT))
	await(ctx, t, "the frozen copy to join again", func() bool { return cluster.Move(table, "c", frozen.endpoint) == nil })
	w.awaitProgress(ctx, t)

	must(t, spared.Process.Signal(syscall.SIGTERM))
	must(t, spared.Wait())
	w.awaitProgress(ctx, t)
	w.stop.Store(true)
	running.Wait()

	var total uint64
	for i := range w.counts {
		want := w.counts[i].Load()
		served, err := w.ask(ctx, 1, http.MethodGet, "key="+keyOf(i))
		must(t, err)
		row, err := cluster.Client().Table(savedTable).Get(ctx, keyOf(i))
		if must(t, err); served != fmt.Sprint(want) || row.Columns["count"] != fmt.Sprint(want) {
			t.Errorf("counter %s had %d increments, but is served as %s and saved as %s", keyOf(i), want, served, row.Columns["count"])
		}
		total += want
	}
	t.Logf("%d increments, across %d splits and merges", total, reshapes.Load())
}

// A process is seldom frozen at just the wrong moment, so this plays that moment out.
func TestAnOwnerThatWakesInsideACallIsFenced(t *testing.T) {
	cluster := clustertest.Start(t, clustertest.Config{Servers: 1})
	must(t, cluster.Client().Admin().CreateTable(t.Context(), savedTable, client.TableSpec{}))
	owners := map[uint64]*counters{}
	for _, epoch := range []uint64{1, 2} {
		owners[epoch] = &counters{saved: cluster.Client().Table(savedTable)}
		must(t, owners[epoch].Open(t.Context(), regionserver.Assignment{Route: region.Route{Epoch: epoch}}))
	}
	for i, step := range []struct {
		epoch, seq, count uint64
		err               error
	}{
		{epoch: 1, seq: 1, count: 1},
		{epoch: 2, seq: 1, count: 1},
		{epoch: 1, seq: 2, err: region.ErrConflict},
		{epoch: 1, seq: 2, err: region.ErrStaleRoute},
		{epoch: 2, seq: 2, count: 2},
	} {
		count, err := owners[step.epoch].add(t.Context(), step.epoch, "k", "caller", step.seq)
		if !errors.Is(err, step.err) || err == nil && number(count) != step.count {
			t.Fatalf("step %d: got %s, %v; want %+v", i, count, err, step)
		}
	}
}
