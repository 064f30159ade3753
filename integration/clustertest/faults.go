package clustertest

import (
	"cmp"
	"context"
	"slices"

	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

// Join is [regionserver.Join] for a server that ends with the cluster, and that [Cluster.Kill] and
// [Cluster.Pause] know by its Endpoint. Cluster and SessionTimeout default to the cluster's.
func (c *Cluster) Join(config regionserver.Config, handler regionserver.Handler) (*regionserver.Server, error) {
	defer c.lock()()
	switch {
	case c.closed:
		return nil, errClosed
	case config.Group == "":
		return nil, region.Errorf(region.ErrInvalid, "a server that joins needs a Group")
	case c.processes[config.Endpoint] != nil || slices.Contains(c.addresses, config.Endpoint):
		return nil, region.Errorf(region.ErrExists, "there is already a server at %s; kill it first", region.Escape(config.Endpoint))
	}
	p := &process{gate: newGate()}
	config.Cluster = cmp.Or(config.Cluster, c.Address())
	config.SessionTimeout = cmp.Or(config.SessionTimeout, c.config.SessionTimeout)
	config.Logger = cmp.Or(config.Logger, c.config.Logger)
	config.DialOptions = append(slices.Clip(config.DialOptions), p.gate.dialOption())
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var err error
	if p.joined, err = regionserver.Join(ctx, config, handler); err != nil {
		return nil, err
	}
	c.processes[config.Endpoint] = p
	return p.joined, nil
}

// StartObjects starts one more server that runs the handlers, as a program on package server would, and
// returns its address. The first creates their tables. Servers with other handlers make a rolling deploy.
func (c *Cluster) StartObjects(handlers ...object.Handler) (server string, err error) {
	defer c.lock()()
	set, err := method.NewSet(handlers)
	switch {
	case err != nil:
		return "", err
	case c.closed:
		return "", errClosed
	case len(handlers) == 0:
		return "", region.Errorf(region.ErrInvalid, "a server of objects needs a handler")
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	p, err := c.launch(ctx, "127.0.0.1:0", false, set)
	if err != nil {
		return "", err
	}
	c.handlers[p.role.Address()] = set
	if err := p.role.Start(ctx); err != nil {
		return "", err
	}
	return p.role.Address(), node.CreateTables(ctx, c.client, node.Config{Handlers: set})
}

var errClosed = region.Errorf(region.ErrInvalid, "the cluster is closed")

// Kill stops the master or a server without a word to anyone. It does not wait for the failover.
// The Handler of a server that joined sees its regions closed as [regionserver.Lost].
func (c *Cluster) Kill(server string) error {
	return c.with(server, func(p *process) error {
		p.kill()
		delete(c.processes, server)
		return nil
	})
}

// Pause holds every call to and from the master or a server, and every reply, until
// [Cluster.Resume]. To the rest it looks frozen: a server's lease lapses, and after the session
// timeout its regions go elsewhere. A server that joined still runs, as if it were cut off.
func (c *Cluster) Pause(server string) error {
	return c.with(server, func(p *process) error {
		if p.gate.pause() && p.session != nil && server != c.Master() {
			p.session.expireAfter(c.config.SessionTimeout)
		}
		return nil
	})
}

// Resume undoes [Cluster.Pause]. A server that has lost its regions joins again by itself.
func (c *Cluster) Resume(server string) error {
	return c.with(server, func(p *process) (err error) {
		if p.session != nil {
			err = p.session.revive()
		}
		p.gate.resume()
		return err
	})
}

// Restart starts the master, a built-in server or a server of objects again at its address, with an empty cache, and
// kills it first if it is running. A server needs the master to be up. For one of your own, call
// [Cluster.Kill] and [Cluster.Join].
func (c *Cluster) Restart(server string) error {
	defer c.lock()()
	if c.closed {
		return errClosed
	}
	handlers, ofObjects := c.handlers[server]
	if !ofObjects && !slices.Contains(c.addresses, server) {
		return region.Errorf(region.ErrInvalid, "%s is not the master, a built-in server or a server of objects", region.Escape(server))
	}
	if p := c.processes[server]; p != nil {
		p.kill()
		delete(c.processes, server)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	p, err := c.launch(ctx, server, server == c.Master(), handlers)
	if err != nil {
		return err
	}
	return p.role.Start(ctx)
}

func (c *Cluster) with(server string, do func(*process) error) error {
	defer c.lock()()
	p := c.processes[server]
	if p == nil {
		return region.Errorf(region.ErrInvalid, "no server of this cluster is running at %s", region.Escape(server))
	}
	return do(p)
}
