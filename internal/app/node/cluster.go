package node

import (
	"context"
	"fmt"
	"os"

	"github.com/rootmeta/rootmeta/internal/app/identity"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/region"
)

// StartMaster returns once the master is registered in ZooKeeper, whether it leads or stands by.
// It waits for ZooKeeper for as long as ctx allows; ctx has no effect after that.
func StartMaster(ctx context.Context, config Config) (*Node, error) {
	return start(ctx, config, DefaultMasterListen, func(ctx context.Context, n *Node, b binding) error {
		s, parts, err := n.enter(ctx, b, config.Adopt)
		if err != nil {
			return err
		}
		if err := n.noteSecret(ctx, parts.Store); err != nil {
			return err
		}
		if err := n.ownDatabase(ctx); err != nil {
			return err
		}
		n.answerRollCalls(parts.Store)
		if err := n.attach(s, NewMaster, n.config, parts); err != nil {
			return err
		}
		return s.role.Start(ctx)
	})
}

// StartRegionServer returns once a master has let the server join. It waits for ZooKeeper and for
// a master for as long as ctx allows; ctx has no effect after that.
func StartRegionServer(ctx context.Context, config Config) (*Node, error) {
	return start(ctx, config, DefaultRegionServerListen, func(ctx context.Context, n *Node, b binding) error {
		s, parts, err := n.enter(ctx, b, false)
		if err != nil {
			return err
		}
		if n.config.Group, err = n.config.group(ctx, parts.Store); err != nil {
			return err
		}
		dir := config.Cache
		if dir == "" {
			if dir, err = os.MkdirTemp("", "rootmeta-cache-"); err != nil {
				return fmt.Errorf("no --cache was given, and a temporary one cannot be made: %w", err)
			}
			n.cleanups = append(n.cleanups, func() error { return os.RemoveAll(dir) })
		}
		parts.Share = n.config.share(1, dir)
		if err := n.attach(s, NewRegionServer, n.config, parts); err != nil {
			return err
		}
		if view, _ := parts.Coordinator.View(); view.Master == "" {
			n.config.Logger.Info("waiting for a master", "server", s.port.address)
		}
		if err := awaitFit(ctx, s.role.client, n.config); err != nil {
			return err
		}
		if err := s.role.Start(ctx); err != nil {
			return err
		}
		return CreateTables(ctx, s.role.client, n.config)
	})
}

// enter returns once the store and ZooKeeper are known to belong together. The port is taken first,
// so that a process which cannot listen founds no cluster, but it answers nobody yet.
func (n *Node) enter(ctx context.Context, b binding, adopt bool) (*instance, Parts, error) {
	if n.config.ZK == "" {
		return nil, Parts{}, region.Errorf(region.ErrInvalid, "no ZooKeeper given: pass --zk HOST:PORT[,…][/PATH], or run `rootmeta standalone`")
	}
	address, err := coord.ParseAddress(n.config.ZK)
	if err != nil {
		return nil, Parts{}, err
	}
	options := coord.Options{SessionTimeout: n.config.SessionTimeout, Secrets: n.config.Secrets.All, Log: n.config.Logger}
	if address.Secure && n.config.Certificates != nil {
		options.TLS, options.FreshTLS = n.config.Certificates.Client(), n.config.Certificates.Client
	}
	files, err := n.openStore(ctx, n.config.Store, false)
	if err != nil {
		return nil, Parts{}, err
	}
	s, err := n.listen(ctx, b)
	if err != nil {
		return nil, Parts{}, err
	}
	if adopt {
		if err := n.refuseIfLive(ctx, files, options); err != nil {
			return nil, Parts{}, err
		}
	}
	guard := identity.NewGuard(files, adopt)
	options.Admit = func(ctx context.Context, stamp coord.Stamp) error { return guard.Admit(ctx, stamp) }
	zooKeeper, err := coord.Dial(ctx, n.config.ZK, options)
	if err != nil {
		return nil, Parts{}, err
	}
	go func() {
		<-zooKeeper.Done()
		if err := zooKeeper.Err(); err != nil {
			n.end(err)
		}
	}()
	s.leave = func(ctx context.Context) error {
		if ctx.Err() != nil {
			zooKeeper.Abandon()
		}
		return zooKeeper.Close()
	}
	if m := n.observer.metrics; m != nil {
		files = m.Store(files)
	}
	return s, Parts{Store: files, Coordinator: zooKeeper}, nil
}
