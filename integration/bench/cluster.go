package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

const (
	clientTimeout  = 3 * time.Minute
	regionServers  = 3
	fillBatchBytes = 512 << 10
	fillValueBytes = 1 << 10
	column         = "v"
)

// rootmeta starts the command as users build it, or with a profiler if profiles were asked for.
func (t *trial) rootmeta(ctx context.Context, env []string, args ...string) (*process, error) {
	if t.profiles != "" {
		return t.startProfiled(env, args)
	}
	if slices.Contains(env, withObjects) {
		cmd, err := self(roleObjects, args...)
		if err != nil {
			return nil, err
		}
		cmd.Env = append(cmd.Env, env...)
		return t.start(args[0], cmd)
	}
	path, err := t.build(ctx, "rootmeta", "github.com/rootmeta/rootmeta/cmd/rootmeta")
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, args...)
	cmd.Env = env
	return t.start(args[0], cmd)
}

// A cluster is a running rootmeta, with default settings, and a client of it.
type cluster struct {
	*client.Client
	address string
	token   string
}

// dial returns a new client, for the caller to close.
func (c *cluster) dial(ctx context.Context, options ...client.Option) (*client.Client, error) {
	return client.Dial(ctx, c.address, append([]client.Option{client.WithTimeout(clientTimeout), client.WithToken(c.token)}, options...)...)
}

func (c *cluster) connect(ctx context.Context, t *trial) (err error) {
	if c.Client, err = c.dial(ctx); err == nil {
		own := c.Client
		t.cleanup(func() { _ = own.Close() }) // Nothing is in flight.
	}
	return err
}

// clientsOf returns a table through each of some new clients.
func (c *cluster) clientsOf(ctx context.Context, t *trial, table string, n int) (tables []*client.Table, _ error) {
	for range n {
		own, err := c.dial(ctx)
		if err != nil {
			return nil, err
		}
		t.cleanup(func() { _ = own.Close() }) // Nothing is in flight.
		tables = append(tables, own.Table(table))
	}
	return tables, nil
}

// A standalone is a cluster in one process, on a fixed port.
type standalone struct {
	cluster
	process *process
	data    string
	env     []string
}

func (t *trial) standalone(ctx context.Context, env ...string) (*standalone, error) {
	free, err := freeAddresses(ctx, 1)
	if err != nil {
		return nil, err
	}
	s := &standalone{cluster: cluster{address: free[0]}, data: t.newPath("data"), env: env}
	if err := s.launch(ctx, t); err != nil {
		return nil, err
	}
	if _, err := s.process.address(ctx); err != nil {
		return nil, err
	}
	return s, s.connect(ctx, t)
}

// steadyStandalone is one whose layout changes only when it is told to.
func (t *trial) steadyStandalone(ctx context.Context, env ...string) (*standalone, error) {
	s, err := t.standalone(ctx, env...)
	if err != nil {
		return nil, err
	}
	return s, s.holdStill(ctx)
}

// launch does not wait for the process to be ready.
func (s *standalone) launch(ctx context.Context, t *trial) (err error) {
	s.process, err = t.rootmeta(ctx, s.env, "standalone", "--data", s.data, "--listen", s.address)
	return err
}

// A fleet is a master and region servers, each a process, on ZooKeeper and a directory.
type fleet struct {
	cluster
	store            string
	env              []string
	servers, masters map[string]*process // by address
}

func (t *trial) fleet(ctx context.Context, zooKeeper string, env ...string) (*fleet, error) {
	return t.fleetOn(ctx, zooKeeper, t.newPath("store"), 1, env...)
}

// fleetOn is fleet on any store, and with standbys.
func (t *trial) fleetOn(ctx context.Context, zooKeeper, store string, masters int, env ...string) (*fleet, error) {
	f := &fleet{cluster: cluster{address: fmt.Sprintf("zk://%s/%d", zooKeeper, t.dirs)}, store: store, servers: map[string]*process{}, masters: map[string]*process{}}
	f.env = env
	for i := range masters + regionServers {
		add := f.addServer
		if i < masters {
			add = func(ctx context.Context, t *trial) error { return f.start(ctx, t, f.masters, "master") }
		}
		if err := add(ctx, t); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(env, func(v string) bool { return strings.HasPrefix(v, "ROOTMETA_TOKEN_FILE=") }) {
		f.token = benchSecret
	}
	return f, f.connect(ctx, t)
}

func (f *fleet) addServer(ctx context.Context, t *trial) error {
	return f.start(ctx, t, f.servers, "regionserver", "--cache", t.newPath("cache"))
}

func (f *fleet) start(ctx context.Context, t *trial, to map[string]*process, args ...string) error {
	p, err := t.rootmeta(ctx, f.env, append(args, "--zk", f.address, "--store", f.store, "--listen", "127.0.0.1:0")...)
	if err != nil {
		return err
	}
	address, err := p.address(ctx)
	to[address] = p
	return err
}

func (f *fleet) leader(ctx context.Context) (*process, error) {
	servers, err := f.Admin().Status(ctx)
	if err != nil || servers[0].Role != "master" {
		return nil, cmp.Or(err, errors.New("there is no master"))
	}
	return f.masters[servers[0].Server], nil
}

const verdictMessage = `msg="server is dead"`

// logged counts a message in the masters' logs.
func (f *fleet) logged(message string) (times int, _ error) {
	for _, p := range f.masters {
		log, err := os.ReadFile(p.log)
		if err != nil {
			return 0, err
		}
		times += bytes.Count(log, []byte(message))
	}
	return times, nil
}

// metaOwner returns the server of the first region of .META.: the worst one to lose.
func (c *cluster) metaOwner(ctx context.Context) (string, error) {
	r, err := c.Admin().Inspect(ctx, region.MetaTable, "")
	return r.Route.Server, err
}

func (c *cluster) holdStill(ctx context.Context) error {
	_, err := c.Admin().PauseBalancer(ctx)
	return err
}

func (c *cluster) create(ctx context.Context, table string, l layout) error {
	return c.Admin().CreateTable(ctx, table, client.TableSpec{SplitKeys: l.starts[1:]})
}

// settle waits until .META. has been split and spread as it would be in time, and then holds still.
func (c *cluster) settle(ctx context.Context) error {
	const metaSplitRows = 50_000
	err := await(ctx, ".META. to finish splitting", 100*time.Millisecond, func() (bool, error) {
		for load, err := range c.Admin().Loads(ctx, region.MetaTable, region.Range{}) {
			if err != nil || load.Err != nil || load.Rows > metaSplitRows {
				return false, err
			}
		}
		return true, nil
	})
	if err == nil {
		_, err = c.Admin().Balance(ctx)
	}
	if err != nil {
		return err
	}
	return c.holdStill(ctx)
}

// fill writes rows in batches, and calls each, if it is not nil, after every batch.
func fill(ctx context.Context, table *client.Table, rows, valueBytes int, key func(i int) string, each func() error) error {
	var batch []client.Mutation
	for i := range rows {
		batch = append(batch, client.Mutation{Key: key(i), Columns: map[string]string{column: rowValue(valueBytes)}})
		if len(batch)*valueBytes < fillBatchBytes && i < rows-1 {
			continue
		}
		results, err := table.Write(ctx, batch)
		for i := 0; err == nil && i < len(results); i++ {
			err = results[i].Err
		}
		if err == nil && each != nil {
			err = each()
		}
		if err != nil {
			return fmt.Errorf("filling %s: %w", table.Name(), err)
		}
		batch = batch[:0]
	}
	return nil
}

func (c *cluster) createPlain(ctx context.Context, tables ...string) error {
	for _, table := range tables {
		if err := c.Admin().CreateTable(ctx, table, client.TableSpec{}); err != nil {
			return err
		}
	}
	return nil
}
