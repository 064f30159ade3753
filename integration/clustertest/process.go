package clustertest

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk/disk"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc/rpcserver"
	"github.com/rootmeta/rootmeta/internal/store/wal"
	"github.com/rootmeta/rootmeta/regionserver"
)

// A process is one life of the master or of a server.
type process struct {
	gate *gate
	// joined is set for a test's own server, and the rest for a built-in one or the master.
	joined  *regionserver.Server
	role    *node.Role
	session *session
	files   *wal.Store
	port    *grpc.Server
	serving sync.WaitGroup
}

// launch returns a process that answers calls and is registered, but has not started its work.
func (c *Cluster) launch(ctx context.Context, address string, master bool, handlers method.Set) (*process, error) {
	cache, err := os.MkdirTemp(c.dir, "cache-")
	if err != nil {
		return nil, err
	}
	files, err := wal.Open(ctx, c.files)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, errors.Join(err, files.Close())
	}
	p := &process{gate: newGate(), session: newSession(c.hub), files: files}
	p.port = rpcserver.New(grpc.WaitForHandlers(true), p.gate.serverOption())
	config, newRole := c.config, node.NewRegionServer
	config.Handlers, config.DialOptions = handlers, []grpc.DialOption{p.gate.dialOption()}
	if master {
		newRole = node.NewMaster
	}
	p.role, err = newRole(config, node.Parts{Address: listener.Addr().String(), Services: p.port,
		Store: files, Coordinator: p.session, Share: node.Share{Cache: disk.Config{Dir: cache}}})
	p.serving.Go(func() { _ = p.port.Serve(listener) }) // It ends with Stop, and closes the listener.
	if err == nil {
		err = p.role.Register(ctx)
	}
	if err != nil {
		p.kill()
		return nil, err
	}
	c.processes[p.role.Address()] = p
	return p, nil
}

func (p *process) kill() {
	p.gate.kill()
	if p.joined != nil {
		_ = p.joined.Shutdown(p.gate.life) // With its context done it tells nobody, and a crash reports nothing.
		return
	}
	p.port.Stop()
	p.serving.Wait()
	if p.role != nil {
		p.role.Crash()
	}
	p.session.end()
	_ = p.files.Close() // A log that it cannot retire is left to the next process.
}
