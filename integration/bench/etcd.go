package main

import (
	"context"
	"fmt"
	"os/exec"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

const (
	etcdTxnPuts = 128 // its default limit
	// etcd counts all the rest of a range for every page, so large pages suit it.
	etcdPageKeys = 50_000
	// Keys are routePrefix and a region's end. The last region has lastEnd, since "" would sort first.
	routePrefix = "r"
	lastEnd     = "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"
	routesEnd   = "s"
)

// An etcd is one node with default settings, built from the source that go.mod names, and a client of it.
type etcd struct {
	*clientv3.Client
	process             *process
	address, peer, data string
}

func (t *trial) etcd(ctx context.Context) (*etcd, error) {
	if _, err := t.buildEtcd(ctx); err != nil { // before the ports are chosen, as it may take minutes
		return nil, err
	}
	free, err := freeAddresses(ctx, 2)
	if err != nil {
		return nil, err
	}
	e := &etcd{address: free[0], peer: free[1], data: t.newPath("etcd")}
	if err := e.launch(ctx, t); err != nil {
		return nil, err
	}
	_, err = e.Get(ctx, routesEnd)
	return e, err
}

func (t *trial) buildEtcd(ctx context.Context) (string, error) {
	return t.build(ctx, "etcd", "go.etcd.io/etcd/server/v3")
}

// launch returns, with a new client, as soon as the port is open.
func (e *etcd) launch(ctx context.Context, t *trial) error {
	path, err := t.buildEtcd(ctx)
	if err != nil {
		return err
	}
	clients, peers := "http://"+e.address, "http://"+e.peer
	e.process, err = t.start("etcd", exec.Command(path, "--data-dir", e.data, "--log-level", "error",
		"--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers))
	if err != nil {
		return err
	}
	if err := e.process.listening(ctx, e.address); err != nil {
		return err
	}
	own, err := e.clients(t, 1)
	if err == nil {
		e.Client = own[0]
	}
	return err
}

// clients returns new ones, each with a connection of its own.
func (e *etcd) clients(t *trial, n int) (clients []*clientv3.Client, _ error) {
	for range n {
		c, err := clientv3.New(clientv3.Config{Endpoints: []string{e.address}, Logger: zap.NewNop()})
		if err != nil {
			return nil, err
		}
		t.cleanup(func() { _ = c.Close() }) // Nothing is in flight.
		clients = append(clients, c)
	}
	return clients, nil
}

// etcdKey returns the key of region i. etcd searches only upwards, so a region is filed under its end.
func etcdKey(l layout, i int) string {
	if end := l.end(i); end != "" {
		return routePrefix + end
	}
	return routePrefix + lastEnd
}

// load stores a route for each region: its start, its server and its epoch.
func (e *etcd) load(ctx context.Context, l layout) error {
	_, err := callers(8)((len(l.starts)+etcdTxnPuts-1)/etcdTxnPuts, func(txn int) error {
		var puts []clientv3.Op
		for i := txn * etcdTxnPuts; i < min((txn+1)*etcdTxnPuts, len(l.starts)); i++ {
			puts = append(puts, clientv3.OpPut(etcdKey(l, i), fmt.Sprintf("%s,127.0.0.1:7610,%d", l.starts[i], i)))
		}
		_, err := e.Txn(ctx).Then(puts...).Commit()
		return err
	})
	return err
}

// locateNear is etcd's best case: the caller somehow knows the answer to within ten regions.
func (e *etcd) locateNear(ctx context.Context, l layout, i int) error {
	return e.locateBelow(ctx, l, i, etcdKey(l, i+9)+"\x00")
}

// locate is what a routing table needs: the first key after the one asked for.
func (e *etcd) locate(ctx context.Context, l layout, i int) error {
	return e.locateBelow(ctx, l, i, routesEnd)
}

func (e *etcd) locateBelow(ctx context.Context, l layout, i int, end string) error {
	reply, err := e.Get(ctx, routePrefix+l.inside[i], clientv3.WithRange(end), clientv3.WithLimit(1))
	if err == nil && (len(reply.Kvs) != 1 || string(reply.Kvs[0].Key) != etcdKey(l, i)) {
		err = fmt.Errorf("etcd gave the wrong route for region %d", i)
	}
	return err
}

// page reads every route, and returns how many there were.
func (e *etcd) page(ctx context.Context) (routes int, err error) {
	for from := routePrefix; ; {
		reply, err := e.Get(ctx, from, clientv3.WithRange(routesEnd), clientv3.WithLimit(etcdPageKeys))
		if err != nil {
			return 0, err
		}
		if routes += len(reply.Kvs); !reply.More {
			return routes, nil
		}
		from = string(reply.Kvs[len(reply.Kvs)-1].Key) + "\x00"
	}
}
