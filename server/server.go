// Package server runs rootmeta's nodes in a program of your own, with the methods of its objects.
//
// Such a program is a node like any other: it has the store's credentials and the cluster's secret,
// and is trusted with both. For one that may not be, see package regionserver.
//
// A node heeds the lowest of the garbage collector's limit, four fifths of the cgroup's and half of `ulimit -d`.
// As it starts, it lowers the collector's limit to that, for the whole program.
package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/cli"
	"github.com/rootmeta/rootmeta/internal/app/memlimit"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/app/otlp"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

// Main makes this program the rootmeta command, whose standalone and regionserver run the handlers,
// and create their tables if those are missing. It does not return.
func Main(handlers ...object.Handler) {
	set, err := method.NewSet(handlers)
	if err != nil {
		fmt.Fprintln(os.Stderr, "rootmeta:", err)
		os.Exit(2)
	}
	os.Exit(cli.Main(set))
}

// Config says how to run a node. Each field is the flag of that name, and its zero value the flag's
// default. A node ignores what is not for it.
type Config struct {
	// Handlers are the methods that a region server runs, or a standalone cluster's. There may be none.
	Handlers []object.Handler
	Group    string

	Listen, Advertise, HTTP string
	// ZK, Store and Bucket are for a master or a region server, and Cache for the latter.
	ZK, Store, Bucket, Cache string
	// Data and Servers are for a standalone cluster.
	Data    string
	Servers int
	// Adopt lets a master or a standalone cluster take the store from a cluster that has stopped.
	Adopt bool

	SessionTimeout time.Duration
	CacheSize      uint64
	SplitSize      uint64
	SplitRate      float64

	// Token is the cluster's secret itself, of at least 16 characters, and the next three are the names of PEM files.
	Token                  string
	TLSCert, TLSKey, TLSCA string
	Insecure               bool

	// Logger may be nil, which discards.
	Logger *slog.Logger
}

// A Node is a running master, region server or standalone cluster.
type Node struct{ node *node.Node }

// StartStandalone runs a whole cluster, with no ZooKeeper. It returns once that answers; ctx has no effect after that.
func StartStandalone(ctx context.Context, config Config) (*Node, error) {
	return config.start(ctx, node.StartStandalone)
}

// StartMaster returns once the master is registered in ZooKeeper, whether it leads or stands by.
func StartMaster(ctx context.Context, config Config) (*Node, error) {
	return config.start(ctx, node.StartMaster)
}

// StartRegionServer returns once a master has let the server join, and its handlers' tables exist.
func StartRegionServer(ctx context.Context, config Config) (*Node, error) {
	return config.start(ctx, node.StartRegionServer)
}

func (c Config) start(ctx context.Context, start func(context.Context, node.Config) (*node.Node, error)) (_ *Node, err error) {
	config := node.Config{
		Group: c.Group, Listen: c.Listen, Advertise: c.Advertise, HTTP: c.HTTP, ZK: c.ZK, Store: c.Store, Bucket: c.Bucket, Cache: c.Cache, Data: c.Data, Servers: c.Servers,
		Adopt: c.Adopt, SessionTimeout: c.SessionTimeout, CacheBytes: c.CacheSize, SplitBytes: c.SplitSize, SplitRate: c.SplitRate,
		Credentials: rpc.Credentials{Token: c.Token}, Insecure: c.Insecure, Logger: cmp.Or(c.Logger, slog.New(slog.DiscardHandler)),
	}
	if config.Handlers, err = method.NewSet(c.Handlers); err != nil {
		return nil, err
	}
	if c.TLSCert+c.TLSKey+c.TLSCA != "" {
		if c.TLSCert == "" || c.TLSKey == "" {
			return nil, region.Errorf(region.ErrInvalid, "TLS on a server needs both TLSCert and TLSKey")
		}
		if config.Certificates, err = rpc.LoadCertificates(c.TLSCert, c.TLSKey, c.TLSCA, config.Logger); err != nil {
			return nil, err
		}
	}
	otlp.Start(config.Logger)
	config.MemoryBytes = memlimit.Heed()
	n, err := start(ctx, config)
	if err != nil {
		return nil, err
	}
	return &Node{n}, nil
}

// Address returns where others reach the node, which [client.Dial] takes.
func (n *Node) Address() string { return n.node.Address() }

// Client returns a client that has the node's own credentials, and closes when the node stops.
func (n *Node) Client() *client.Client { return n.node.Client() }

// Done closes after a fatal error, or a shutdown. After a fatal error, still call Shutdown.
func (n *Node) Done() <-chan struct{} { return n.node.Done() }

// Err returns the fatal error, if there was one.
func (n *Node) Err() error { return n.node.Err() }

// Shutdown stops the node. A region server first hands its regions over, for as long as ctx allows.
// If it exports spans, it then takes up to two seconds to send the last.
func (n *Node) Shutdown(ctx context.Context) error {
	defer otlp.Flush()
	return n.node.Shutdown(ctx)
}
