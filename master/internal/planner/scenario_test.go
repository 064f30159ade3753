package planner

import (
	"cmp"
	"encoding/binary"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

var seeds = flag.Uint64("seeds", 1, "how many seeds to run each scenario with")

// TestScenarios runs each file of testdata. Its lines are commands:
//
//	server NAME… [weight=N] [zone=Z]   adds servers
//	drain NAME…, kill NAME…
//	table keys=N regions=N             makes the table
//	load SHAPE rate=N …                replaces the load: see weights
//	noise N                            adds that relative error to each figure of a report
//	settle                             demands the balance within a minute, with little load moved
//	steady                             demands five minutes with no change
//	run minutes=N [below=R]            demands, after each round, a balance below R
//	expect regions=N, expect changes=N demands at most so many; the second since it was last asked
//	expect zones=N                     demands that no zone have more than N regions
func TestScenarios(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			for seed := range *seeds {
				w := &world{random: rand.New(rand.NewPCG(seed, 1)), limits: usual}
				for n, line := range strings.Split(string(text), "\n") {
					if line, _, _ = strings.Cut(line, "#"); strings.TrimSpace(line) != "" {
						w.obey(t, parseCommand(fmt.Sprintf("%s:%d, seed %d", file, n+1, seed), line))
					}
				}
			}
		})
	}
}

var usual = Limits{SplitBytes: 64 << 20, MetaSplitRows: 50_000, SplitRate: 2500, MergeAfter: 10 * time.Minute, BalanceEvery: round}

type command struct {
	where, verb string
	words       []string
	options     map[string]string
}

func parseCommand(where, line string) command {
	words := strings.Fields(line)
	c := command{where: where, verb: words[0], options: map[string]string{}}
	for _, word := range words[1:] {
		if name, value, ok := strings.Cut(word, "="); ok {
			c.options[name] = value
		} else {
			c.words = append(c.words, word)
		}
	}
	return c
}

func (c command) number(name string) float64 {
	n, _ := strconv.ParseFloat(c.options[name], 64)
	return n
}

const targetBalance, targetMoved = 1.10, 1.5

func (w *world) obey(t *testing.T, c command) {
	named := func(s Server) bool { return slices.Contains(c.words, s.Name) }
	switch c.verb {
	case "server":
		for _, name := range c.words {
			w.servers = append(w.servers, Server{Name: name, Zone: c.options["zone"], Weight: cmp.Or(c.number("weight"), 1)})
		}
	case "drain":
		for i, s := range w.servers {
			w.servers[i].Draining = s.Draining || named(s)
		}
	case "kill":
		w.servers = slices.DeleteFunc(w.servers, named)
		w.place(Strategy{})
	case "table":
		keys, regions := int(c.number("keys")), int(c.number("regions"))
		w.below = make([]float64, keys+1)
		for i := range regions {
			w.regions = append(w.regions, w.add(i*keys/regions, (i+1)*keys/regions, "", false))
		}
		w.place(Strategy{New: true})
	case "load":
		weights := w.weights(t, c)
		var sum float64
		for _, weight := range weights {
			sum += weight
		}
		for k, weight := range weights {
			w.below[k+1] = w.below[k] + weight/sum*c.number("rate")
		}
		w.rising = c.number("rising")
	case "noise":
		w.noise, _ = strconv.ParseFloat(c.words[0], 64)
	case "settle":
		before, least := w.balance()
		w.moved = 0
		for range time.Minute / round {
			w.step()
		}
		after, _ := w.balance()
		t.Logf("%s: from %.2f to %.3f, moving %.2f of the least", c.where, before, after, w.moved/max(least, 1))
		if after > targetBalance || w.moved > targetMoved*least+w.limits.Floor() {
			t.Errorf("%s: the balance went from %.2f to %.3f; a load of %.0f moved, and the least was %.0f", c.where, before, after, w.moved, least)
		}
	case "steady":
		before := w.changes
		for range 5 * time.Minute / round {
			w.step()
		}
		if w.changes != before {
			t.Errorf("%s: %d changes, the last %+v", c.where, w.changes-before, w.last)
		}
	case "run":
		for range time.Duration(c.number("minutes")*float64(time.Minute)) / round {
			if w.step(); c.number("below") > 0 {
				if ratio, _ := w.balance(); ratio > c.number("below") {
					t.Fatalf("%s: the balance is %.2f", c.where, ratio)
				}
			}
		}
	case "expect":
		zones := map[string]int{}
		for _, r := range w.regions {
			zones[w.servers[slices.IndexFunc(w.servers, func(s Server) bool { return s.Name == r.server })].Zone]++
		}
		for name, got := range map[string]int{"regions": len(w.regions), "changes": w.changes, "zones": slices.Max(slices.Collect(maps.Values(zones)))} {
			if most, asked := c.options[name]; asked && float64(got) > c.number(name) {
				t.Errorf("%s: %d %s, want at most %s", c.where, got, name, most)
			}
		}
		w.changes = 0
	default:
		t.Fatalf("%s: no such command", c.where)
	}
}

// weights returns how popular each key is.
func (w *world) weights(t *testing.T, c command) []float64 {
	weights := make([]float64, w.keys())
	shuffled := rand.New(rand.NewPCG(uint64(c.number("shuffle")), 2)).Perm(len(weights))
	for k := range weights {
		switch c.words[0] {
		case "zipf": // with the exponent s
			weights[shuffled[k]] = math.Pow(float64(k+1), -c.number("s"))
		case "spot": // even, but for the keys from..to, which are so many times as popular
			if weights[k] = 1; float64(k) >= c.number("from") && float64(k) < c.number("to") {
				weights[k] = c.number("times")
			}
		case "clusters": // runs of neighbours that are popular together, as in the traces
			weights[k] = math.Pow(float64(shuffled[k/200]%100+1), -1.5) * float64(1+shuffled[k]%9)
		case "trace": // the part from..to of a real one, if it is at hand
			trace := readTrace(t, c.words[1])
			for _, key := range trace[int(c.number("from")*float64(len(trace))):int(c.number("to")*float64(len(trace)))] {
				weights[key]++
			}
			return weights
		}
	}
	return weights
}

// readTrace looks in ROOTMETA_TRACES, or else in a folder shared/data beside the checkout. A trace is 32-bit
// keys, big-endian. It returns their ranks.
func readTrace(t *testing.T, name string) (keys []uint32) {
	path := filepath.Join(cmp.Or(os.Getenv("ROOTMETA_TRACES"), "../../../../shared/data"), name+".trace.xz")
	trace, err := exec.CommandContext(t.Context(), "xz", "-dc", path).Output()
	if err != nil {
		t.Skipf("cannot read %s: %v", path, err)
	}
	ranks := map[uint32]uint32{}
	for key := range slices.Chunk(trace, 4) {
		keys = append(keys, binary.BigEndian.Uint32(key))
		ranks[keys[len(keys)-1]] = 0
	}
	for rank, key := range slices.Sorted(maps.Keys(ranks)) {
		ranks[key] = uint32(rank)
	}
	for i, key := range keys {
		keys[i] = ranks[key]
	}
	return keys
}

// BenchmarkARound plans for 1,000 servers and a million regions, all of them busy. A tenth of the servers have twice the load.
func BenchmarkARound(b *testing.B) {
	g, random := Group{Limits: usual}, rand.New(rand.NewPCG(1, 1))
	for i := range 1000 {
		s := Server{Name: fmt.Sprint(i), Zone: fmt.Sprint(i % 3), Weight: 1, Total: 1000, Counts: map[string]int{}}
		for j := range s.Total {
			table, load := fmt.Sprint("t", j%10), 10*random.ExpFloat64()*float64(1+i%10/9)
			s.Regions = append(s.Regions, Region{Route: region.Route{Region: region.Region{Table: table}, Epoch: uint64(1 + i*1000 + j)}, Load: load})
			s.Counts[table]++
			s.Load += load
		}
		g.Servers = append(g.Servers, s)
	}
	for b.Loop() {
		steps, _ := g.Plan(nil, Options{Eager: true})
		b.ReportMetric(float64(len(steps)), "steps")
	}
}
