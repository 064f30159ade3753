// Package clustertest runs a real cluster inside a test: a master and region servers that speak
// gRPC on loopback and keep their store in a temporary directory. It needs no ZooKeeper.
//
// The layout changes only when the test changes it, or a server fails: automatic splits, merges and
// moves start paused, until [client.Admin.ResumeBalancer]. Every method returns when its work is
// done, gives up after 30 seconds without progress, and may be called from any goroutine.
package clustertest

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/identity"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

const (
	defaultServers        = 3
	maxServers            = 64
	defaultSessionTimeout = 2 * time.Second
	patience              = 30 * time.Second
)

// Config adjusts a cluster. The zero value suits most tests.
type Config struct {
	// Servers is the number of built-in region servers. The default is 3.
	Servers int
	// SessionTimeout is how long a silent server keeps its regions. The default is 2 seconds.
	SessionTimeout time.Duration
	// SplitRate is the requests a second that make a region hot, and BalanceEvery the time between
	// rounds of balancing. The defaults are a master's.
	SplitRate    float64
	BalanceEvery time.Duration
	// Logger may be nil, which discards.
	Logger *slog.Logger
}

// A Cluster is a running cluster.
type Cluster struct {
	config    node.Config
	dir       string
	files     store.Disk
	hub       *coord.Embedded
	client    *client.Client
	addresses []string // the master's, then the built-in servers'

	turn      chan struct{} // held while processes are started or stopped
	processes map[string]*process
	handlers  map[string]method.Set // of the servers of objects, running or not
	closed    bool
}

// Start starts a cluster that ends with the test, or fails the test.
func Start(t testing.TB, config Config) *Cluster {
	t.Helper()
	c, err := New(config)
	if err != nil {
		t.Fatalf("starting a cluster: %v", err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Errorf("closing the cluster: %v", err)
		}
	})
	return c
}

// New is [Start] for TestMain or an example, which must call [Cluster.Close].
func New(config Config) (*Cluster, error) {
	servers := cmp.Or(config.Servers, defaultServers)
	if servers < 1 || servers > maxServers {
		return nil, region.Errorf(region.ErrInvalid, "Servers is %d; it must be from 1 to %d", servers, maxServers)
	}
	dir, err := os.MkdirTemp("", "rootmeta-clustertest-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		config: node.Config{
			SessionTimeout: cmp.Or(config.SessionTimeout, defaultSessionTimeout),
			SplitRate:      config.SplitRate, BalanceEvery: config.BalanceEvery, Logger: config.Logger,
		},
		dir: dir, hub: coord.NewEmbedded(), turn: make(chan struct{}, 1), processes: map[string]*process{}, handlers: map[string]method.Set{},
	}
	if err := c.start(servers); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) start(servers int) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if c.files, err = store.OpenDirectory(filepath.Join(c.dir, "store")); err != nil {
		return err
	}
	if err := identity.Standalone(ctx, c.files, true); err != nil {
		return err
	}
	// The master spreads regions over the servers that it sees when it starts, so all register first.
	for i := range 1 + servers {
		p, err := c.launch(ctx, "127.0.0.1:0", i == 0, method.Set{})
		if err != nil {
			return err
		}
		c.addresses = append(c.addresses, p.role.Address())
	}
	joins, joining := errgroup.WithContext(ctx)
	for _, p := range c.processes {
		joins.Go(func() error { return p.role.Start(joining) })
	}
	if err := joins.Wait(); err != nil {
		return err
	}
	if err := c.processes[c.Master()].role.Settled(ctx); err != nil {
		return err
	}
	if c.client, err = client.Dial(ctx, c.Address(), client.WithTimeout(patience)); err != nil {
		return err
	}
	_, err = c.client.Admin().PauseBalancer(ctx)
	return err
}

// lock takes the turn, and returns what gives it up.
func (c *Cluster) lock() (unlock func()) {
	c.turn <- struct{}{}
	return func() { <-c.turn }
}

// Close stops everything, and deletes the store.
func (c *Cluster) Close() (err error) {
	defer c.lock()()
	if c.closed {
		return nil
	}
	c.closed = true
	if c.client != nil {
		err = c.client.Close()
	}
	for _, p := range c.processes {
		p.gate.kill() // All at once, so that none fails another over.
	}
	for name, p := range c.processes {
		p.kill()
		delete(c.processes, name)
	}
	return errors.Join(err, os.RemoveAll(c.dir))
}

// Address returns what [client.Dial], a region server's Config and --cluster take. It names every
// node, so it works while any is up.
func (c *Cluster) Address() string { return strings.Join(c.addresses, ",") }

// Master returns the master's address.
func (c *Cluster) Master() string { return c.addresses[0] }

// Servers returns the addresses of the built-in region servers, running or not.
func (c *Cluster) Servers() []string { return slices.Clone(c.addresses[1:]) }

// Client returns a client that is closed with the cluster. Its Admin has every other operation.
func (c *Cluster) Client() *client.Client { return c.client }

// Split makes key the start of a region.
func (c *Cluster) Split(table, key string) error {
	_, err := c.client.Admin().Split(context.Background(), table, key)
	return err
}

// Merge removes the boundary at key.
func (c *Cluster) Merge(table, key string) error {
	_, err := c.client.Admin().Merge(context.Background(), table, key)
	return err
}

// Move gives the region that holds key to a server.
func (c *Cluster) Move(table, key, server string) error {
	_, err := c.client.Admin().Move(context.Background(), table, key, server)
	return err
}
