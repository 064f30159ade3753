package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/show"
	"github.com/rootmeta/rootmeta/region"
)

// locateBatch bounds the keys that are read ahead, and that go in one lookup.
const locateBatch = 4096

type locateRecord struct {
	Key string `json:"key"`
	show.Route
	Hops []hopRecord `json:"hops,omitzero"`
}

type hopRecord struct {
	Asked  string `json:"asked"`
	Server string `json:"server"`
	Micros int64  `json:"micros"`
}

func locateCommand(p *program) *cobra.Command {
	var explain bool
	cmd := p.connected(&cobra.Command{
		Use:   "locate TABLE KEY...",
		Short: "Show which server owns each key",
		Long: `Show which server owns each key, in the order given. The key - stands for the keys on
standard input, one a line. A key of .META. is written table,key.`,
		Example: `  rootmeta locate orders order-1042 --explain
  rootmeta locate orders - < keys.txt`,
		SuggestFor: []string{"lookup", "find"},
	}, func(ctx context.Context, c *client.Client, args []string) error {
		l := locating{p, c.Table(args[0]), args[0], explain}
		p.out.table(append([]string{"KEY"}, routeHeaders...)...)
		return l.arguments(ctx, args[1:])
	})
	cmd.Flags().BoolVar(&explain, "explain", false, "start with nothing cached, and show the calls that each key takes")
	return cmd
}

// A locating is one run of locate.
type locating struct {
	*program
	table   *client.Table
	name    string
	explain bool
}

func (l locating) arguments(ctx context.Context, args []string) error {
	if err := region.CheckTable(l.name); err != nil {
		return err
	}
	keys := make([]string, len(args))
	for i, arg := range args {
		var err error
		if keys[i], err = parseKey(l.name, arg); err != nil && arg != "-" {
			return err
		}
	}
	for {
		dash := slices.Index(args, "-")
		if dash < 0 {
			return l.batch(ctx, keys)
		}
		if err := l.batch(ctx, keys[:dash]); err != nil {
			return err
		}
		if err := l.input(ctx); err != nil {
			return err
		}
		args, keys = args[dash+1:], keys[dash+1:]
	}
}

// input locates the keys on standard input. A batch is whatever has arrived, so a file goes in large
// ones, and a program that writes one key and waits gets its answer.
func (l locating) input(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	keys := make(chan string, locateBatch)
	var readErr error
	var notes []string
	go func() { // A read cannot be interrupted, so nothing waits for this to end.
		defer close(keys)
		for line, err := range readKeys(l.Stdin, "standard input", l.name, &notes) {
			if readErr = err; err != nil {
				return
			}
			select {
			case keys <- line.key:
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		var batch []string
		select {
		case key, open := <-keys:
			if !open {
				l.noteOn("standard input", notes)
				return readErr
			}
			batch = append(batch, key)
		case <-ctx.Done():
			return ctx.Err()
		}
		for range len(keys) {
			batch = append(batch, <-keys)
		}
		if err := l.batch(ctx, batch); err != nil {
			return err
		}
		if len(keys) == 0 {
			if err := l.out.flush(); err != nil {
				return err
			}
		}
	}
}

func (l locating) batch(ctx context.Context, keys []string) error {
	if l.explain || len(keys) == 0 {
		return l.oneByOne(ctx, keys)
	}
	routes, err := l.table.LocateMany(ctx, keys)
	for i := 0; err == nil && i < len(keys); i++ {
		l.print(keys[i], routes[i], nil)
	}
	return cmp.Or(err, l.out.err)
}

func (l locating) oneByOne(ctx context.Context, keys []string) error {
	for _, key := range keys {
		route, hops, err := l.table.Explain(ctx, key)
		if err != nil {
			return err
		}
		records := []hopRecord{}
		for _, hop := range hops {
			records = append(records, hopRecord{hop.Asked, hop.Server, hop.Took.Microseconds()})
		}
		l.print(key, route, records)
		l.printHops(hops)
		if l.out.err != nil {
			return l.out.err
		}
	}
	return nil
}

func (l locating) print(key string, route region.Route, hops []hopRecord) {
	record := locateRecord{Key: showKey(l.name, key), Route: show.RouteOf(route), Hops: hops}
	l.out.row(record, append([]string{orStart(record.Key)}, routeCells(record.Route)...)...)
}

func (l locating) printHops(hops []client.Hop) {
	if len(hops) == 0 {
		l.out.sentence("  from the cache, with no call")
	}
	for i, hop := range hops {
		l.out.sentence("  %d. asked %-11s at %s  %v", i+1, hop.Asked, hop.Server, hop.Took.Round(time.Microsecond))
	}
}
