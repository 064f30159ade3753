// Command bench runs rootmeta and its peers side by side, and prints how they compare.
//
//	go run .                               every suite, at full size
//	go run . -list                         the suites
//	go run . -only cached,put -quick       tiny sizes, to see that they work
//	go run . -only uncached -profile DIR   also CPU profiles of rootmeta's side
//
// Every server is a process of its own on loopback, and dies with this one. The two sides of a row
// take turns, and a figure is the median of its turns. A missed target is a result: the exit status
// is 1 only if a suite could not be measured. It needs Linux, and for some suites Java, ZooKeeper and PostgreSQL.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rootmeta/rootmeta/server"
)

const suiteTimeout = 30 * time.Minute

// A suite measures one subject, and as a rule lives in the file of its name.
type suite struct {
	name, about string
	measure     func(context.Context, *trial) error
}

var suites = []suite{
	{"cached", "cached lookups and their memory, beside TiKV client-go", cached},
	{"churn", "cached lookups while routes are being replaced", churn},
	{"uncached", "uncached lookups, warming and restart, beside etcd and an empty gRPC call", uncached},
	{"put", "durable puts and gets on one region and on 1,000, beside etcd", put},
	{"calls", "calls of objects, beside puts, Restate and Dragonboat (npm)", calls},
	{"http", "calls, rows and lookups over HTTP, beside an empty handler and Restate (npm)", overHTTP},
	{"costs", "the processor time, allocations, hand-offs and system calls of a put, a get and a call", costs},
	{"spread", "calls over 1,000 regions of a directory, beside one region", spread},
	{"ranges", "CallRange beside plain queries, and a scan of a million rows beside etcd", ranges},
	{"postgres", "calls over 1,000 regions on PostgreSQL, beside upserts; its bucket; failover (ZooKeeper, PostgreSQL, MinIO)", postgres},
	{"doors", "each feature beside the plain one, and through HTTP and plain gRPC beside Go", doors},
	{"door-shapes", "each feature on one region, and from one caller", doorShapes},
	{"door-sizes", "values of 100 kB, through Go, HTTP and plain gRPC", doorSizes},
	{"door-cache", "rows in the memtable, in the cache, and four times its size (ZooKeeper, PostgreSQL)", doorCache},
	{"door-tls", "each feature with TLS and a user's token", doorTLS},
	{"door-cli", "each command beside one that only starts the program", doorCommands},
	{"door-proxy", "small and large gets through the proxy, over HTTP and gRPC", doorProxy},
	{"door-pg", "each feature on PostgreSQL, beside a directory (ZooKeeper, PostgreSQL)", doorPostgres},
	{"door-s3", "each feature on a bucket, beside a directory (ZooKeeper, MinIO)", doorBucket},
	{"objects", "a hot object, a large one, its pauses, and a rolling restart (ZooKeeper)", largeObjects},
	{"messages", "transfers between objects beside plain calls, to one account, when idle, and from one call (ZooKeeper)", messages},
	{"transfers", "transfers beside Restate's one-way calls, and transactions of two updates (ZooKeeper, npm, PostgreSQL)", transfers},
	{"timers", "setting and firing timers, at ten times as many, and what they cost while they wait (ZooKeeper)", timers},
	{"watch", "what idle watchers cost, how soon one hears of a write, and a thousand on one object (ZooKeeper)", watching},
	{"drain", "draining a queue, expiring idempotency keys and ringing alarms, at ten times the entries", drain},
	{"checkpoint", "checkpoint bytes per byte written, at ten times the rows", checkpoint},
	{"scale", "create, check, restart, drop and peak memory, at ten times the regions", scale},
	{"reassign", "failover at ten times the regions, among twelve servers, and under watchers (ZooKeeper)", reassign},
	{"failover", "the time until a killed or frozen server's keys are writable (ZooKeeper, MinIO)", failover},
	{"pause", "the pause that a writer sees in a split or a move (ZooKeeper)", pause},
	{"followers", "the death of a .META. server, with and without followers (ZooKeeper)", followers},
	{"bulk", "load, savepoint, restore and migrate, at ten times the rows", bulk},
	{"batching", "a journal on an object store that takes 20 ms a call", batching},
	{"overload", "writes of 1 MB rows under a cap on memory, from 16 writers and from many more", overload},
	{"room", "how soon deleted rows leave the store, and what a scan then costs", room},
	{"tables", "check, at ten times the tables", tables},
	{"serve", "regionserver.Serve, beside a cached lookup and its clock reads", serve},
	{"proxy", "what the proxy adds to a request, beside nginx", proxy},
	{"bill", "requests to a bucket for each write, by regions and commit interval (ZooKeeper, MinIO)", bill},
	{"rivals", "a light user's writes beside 128 of another's, and under a consistent savepoint (ZooKeeper, MinIO)", rivals},
}

// longSuites run only if they are named.
var longSuites = []suite{
	{"huge", "create, check, restart, failover and peak memory, at ten million regions (ZooKeeper)", huge},
	{"level", "the database's size and the rate of calls, over twenty minutes of load (ZooKeeper, PostgreSQL)", level},
	{"marks", "a table's rows and the store's size, over ten million messages from a million senders (ZooKeeper)", marks},
	{"steady", "ten minutes of busy cores and a slow store, which must bring no verdict (ZooKeeper, MinIO)", steady},
}

func main() {
	switch os.Getenv(roleVariable) {
	case roleProfiled:
		os.Exit(runProfiled())
	case roleObjects:
		server.Main(allHandlers...)
	case roleOwn:
		fail(serveOwn())
	case roleEmpty:
		fail(serveEmpty())
	case roleEmptyHTTP:
		fail(serveEmptyHTTP())
	}
	var s settings
	only := flag.String("only", "", "run only the suites `NAME[,…]`")
	list := flag.Bool("list", false, "list the suites")
	flag.BoolVar(&s.quick, "quick", false, "use tiny sizes, to see that the program works; the figures mean nothing")
	flag.StringVar(&s.profiles, "profile", "", "write CPU profiles of rootmeta's clients and servers into `DIR`")
	flag.StringVar(&s.dir, "dir", os.TempDir(), "keep the servers' data below `DIR`, which should be on a real disk")
	flag.DurationVar(&s.length, "length", 20*time.Minute, "how long the suite level keeps up its load")
	flag.BoolVar(&s.longTransaction, "long-transaction", false, "in the suite level, keep somebody else's transaction open throughout")
	flag.IntVar(&s.messages, "messages", 10_000_000, "how many messages the suite marks sends, from a tenth as many senders")
	flag.Parse()
	chosen, err := choose(*only)
	if flag.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q; name suites with -only", flag.Arg(0))
	}
	switch {
	case err != nil:
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	case *list:
		for _, s := range slices.Concat(suites, longSuites) {
			fmt.Printf("%-11s %s\n", s.name, s.about)
		}
	default:
		if err := run(s, chosen); err != nil {
			fail(err)
		}
	}
}

func fail(err error) {
	fmt.Fprintln(os.Stderr, "bench:", err)
	os.Exit(1)
}

func choose(only string) (chosen []suite, err error) {
	if only == "" {
		return suites, nil
	}
	suites := slices.Concat(suites, longSuites)
	for name := range strings.SplitSeq(only, ",") {
		i := slices.IndexFunc(suites, func(s suite) bool { return s.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no suite %q; see -list", name)
		}
		chosen = append(chosen, suites[i])
	}
	return chosen, nil
}

// run goes on after a suite fails, so that one fault does not cost the rest of the table.
func run(s settings, chosen []suite) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if s.dir, err = filepath.Abs(s.dir); err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp(s.dir, "rootmeta-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()
	if s.profiles != "" {
		if err := os.MkdirAll(s.profiles, 0o777); err != nil {
			return err
		}
	}
	fmt.Printf("%s\n\n", describeMachine(s.dir))
	var rows []row
	var failed []string
	for _, suite := range chosen {
		began := time.Now()
		measured, err := suite.run(ctx, s)
		rows = append(rows, measured...)
		if ctx.Err() != nil {
			break
		}
		fmt.Fprintf(os.Stderr, "%s took %v\n", suite.name, time.Since(began).Round(100*time.Millisecond))
		if err != nil {
			fmt.Fprintf(os.Stderr, "%s failed: %v\n", suite.name, err)
			failed = append(failed, suite.name)
		}
	}
	printTable(os.Stdout, rows, s)
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted")
	case len(failed) > 0:
		return fmt.Errorf("could not measure %s", strings.Join(failed, ", "))
	}
	return nil
}

func (s suite) run(ctx context.Context, settings settings) ([]row, error) {
	timeout := suiteTimeout
	switch s.name {
	case "level":
		timeout += settings.length
	case "marks":
		timeout += time.Duration(settings.messages) * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	t := &trial{settings: settings, suite: s.name}
	defer t.scope()()
	err := s.measure(ctx, t)
	if err != nil {
		err = errors.Join(err, t.casualties())
	}
	return t.rows, err
}
