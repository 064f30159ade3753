package node

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/app/identity"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/store/format"
	"github.com/rootmeta/rootmeta/internal/store/location"
	"github.com/rootmeta/rootmeta/region"
)

// StartStandalone runs a master and several region servers on Data/store, with no ZooKeeper. It
// returns once lookups get current routes; ctx has no effect after that.
func StartStandalone(ctx context.Context, config Config) (*Node, error) {
	return start(ctx, config, DefaultMasterListen, func(ctx context.Context, n *Node, b binding) error {
		if err := n.assemble(ctx, b); err != nil {
			return err
		}
		// The master spreads regions over the servers that it sees when it starts.
		for _, s := range n.instances {
			if err := s.role.Register(ctx); err != nil {
				return err
			}
		}
		joins, joining := errgroup.WithContext(ctx)
		for _, s := range n.instances {
			joins.Go(func() error { return s.role.Start(joining) })
		}
		if err := joins.Wait(); err != nil {
			return err
		}
		if err := n.instances[0].role.Settled(ctx); err != nil {
			return err
		}
		return CreateTables(ctx, n.Client(), n.config)
	})
}

// checkData refuses a directory that is a store, or lies within one. Whoever names that means the store, and
// would take a new cluster for the loss of every table.
func checkData(data string) error {
	if strings.Contains(data, "://") || location.Check(data) != nil { // It may hold a password.
		return region.Errorf(region.ErrInvalid, "--data is not a directory; for PostgreSQL or S3, run a master and region servers with --store")
	}
	dir, err := filepath.Abs(data)
	if err != nil || isStore(filepath.Join(dir, identity.StandaloneDir)) {
		return err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if isStore(dir) {
			return region.Errorf(region.ErrInvalid, "%s is a store: --data names the directory that has one inside it, under the name %q",
				region.Escape(dir), identity.StandaloneDir)
		}
	}
	return nil
}

func isStore(dir string) bool {
	_, clusterErr := os.Stat(filepath.Join(dir, format.File))
	_, shardsErr := os.Stat(filepath.Join(dir, identity.ShardsDir))
	return clusterErr == nil && shardsErr == nil
}

func (n *Node) assemble(ctx context.Context, b binding) error {
	if err := checkData(n.config.Data); err != nil {
		return err
	}
	files, err := n.openStore(ctx, filepath.Join(n.config.Data, identity.StandaloneDir), true)
	if err != nil {
		return err
	}
	if n.config.Group, err = n.config.group(ctx, files); err != nil {
		return err
	}
	builtin := n.config
	if n.servers = n.config.Servers; builtin.Group != "" { // One more holds the system tables.
		n.servers, builtin.Group, builtin.Handlers = n.servers+1, "", method.Set{}
	}
	hub := coord.NewEmbedded()
	for i := range 1 + n.servers {
		s, err := n.listen(ctx, b)
		if err != nil {
			return err
		}
		session := hub.Session()
		s.leave = func(context.Context) error { return session.Close() }
		parts := Parts{Store: files, Coordinator: session, Alone: true}
		if i == 0 {
			if err = identity.Standalone(ctx, files, n.config.Adopt); err == nil {
				err = n.noteSecret(ctx, files)
			}
			if err == nil {
				err = n.attach(s, NewMaster, n.config, parts)
			}
		} else {
			parts.Share = n.config.share(n.servers, filepath.Join(n.config.Data, "cache", strconv.Itoa(i)))
			config := n.config
			if i == 1 {
				config = builtin
			}
			err = n.attach(s, NewRegionServer, config, parts)
		}
		if err != nil {
			return err
		}
		if b = b.sibling(); n.config.ServerPort != 0 {
			b.port = strconv.Itoa(int(n.config.ServerPort) + i)
		}
	}
	return nil
}
