package cli

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/app/memlimit"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/rpc"
)

// A server is one of the commands that run a node, and its settings.
type server struct {
	*cobra.Command
	config            node.Config
	logLevel          string
	followers         bool
	certFile, keyFile string
	migrations        []string
	// migratesFirst holds the ready line back until the migrations are done.
	migratesFirst bool
}

// newServer completes cmd with the flags that every server has, and runs what start starts.
func newServer(p *program, cmd *cobra.Command, listen string, start func(context.Context, node.Config) (*node.Node, error)) *server {
	s := &server{Command: cmd, followers: true}
	flags := cmd.Flags()
	flags.StringVar(&s.config.Listen, "listen", listen, "the `HOST:PORT` to listen on; port 0 picks a free one")
	flags.StringVar(&s.config.Advertise, "advertise", "", "the `HOST[:PORT]` at which others reach this node, if not --listen")
	flags.StringVar(&s.config.HTTP, "http", "", "serve the page, /metrics, /healthz and /readyz at `HOST:PORT`")
	flags.StringVar(&s.config.API, "api", "", "serve routes, rows and objects' methods as HTTP and JSON at `HOST:PORT`")
	flags.StringArrayVar(&s.config.APIOrigins, "api-origin", nil, "let the pages of `ORIGIN`, such as https://example.com, use the API; repeatable")
	flags.BoolVar(&s.config.Pprof, "pprof", false, "also serve Go's profiles at --http, under /debug/pprof/")
	flags.StringVar(&s.certFile, "tls-cert", "", "serve TLS on every port, with the certificate in this PEM `FILE`; it is read again when it changes")
	flags.StringVar(&s.keyFile, "tls-key", "", "the PEM `FILE` of the certificate's key")
	flags.IntVar(&s.config.Limits.Requests, "max-requests", admit.DefaultRequests, "refuse requests while a server has `N` in flight")
	flags.IntVar(&s.config.Limits.Watchers, "max-watchers", admit.DefaultWatchers, "refuse watches while a server has `N` open")
	flags.DurationVar(&s.config.SessionTimeout, "session-timeout", 6*time.Second,
		"the session timeout to ask of ZooKeeper; a server that nobody can reach is given up after a quarter of it")
	flags.IntVar(&s.config.CheckpointEntries, "checkpoint-entries", 50_000, "write an image after `N` journal entries")
	flags.DurationVar(&s.config.SlowRequest, "slow-request", node.DefaultSlowRequest, "log a request for rows, an object or a route that takes this long")
	flags.StringVar(&s.logLevel, "log-level", "info", "the least `LEVEL` to log: debug, info, warn or error")
	cmd.Args = asInUse
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := s.check(); err != nil {
			return err
		}
		s.config.NoFollowers, s.config.Handlers, s.config.Insecure = !s.followers, p.Handlers, p.connection.insecure
		var err error
		if s.config.Logger, err = p.logger(s.logLevel); err != nil {
			return err
		}
		if err := s.loadCredentials(p.connection); err != nil {
			return err
		}
		s.config.MemoryBytes = memlimit.Heed()
		memlimit.Pace(s.config.MemoryBytes)
		n, err := start(cmd.Context(), s.config)
		if err != nil {
			if cmd.Context().Err() != nil { // It was told to stop, and has.
				return nil
			}
			return err
		}
		return serve(cmd.Context(), p, s, n)
	}
	return s
}

func (s *server) loadCredentials(c connection) (err error) {
	if s.config.Secrets, err = c.tokens(s.config.Logger); err != nil || s.certFile+s.keyFile+c.caFile == "" {
		return err
	}
	if s.certFile == "" || s.keyFile == "" {
		return misuse(s.Command, "TLS on a server needs both --tls-cert and --tls-key")
	}
	s.config.Certificates, err = rpc.LoadCertificates(s.certFile, s.keyFile, c.caFile, s.config.Logger)
	return err
}

// addClusterFlags adds the flags of a process that is one of many.
func (s *server) addClusterFlags() {
	s.Flags().StringVar(&s.config.ZK, "zk", "", "ZooKeeper's `ADDRESS`: [zks://]HOST:PORT[,…][/PATH]; zks is TLS, and the path defaults to /rootmeta")
	s.Flags().StringVar(&s.config.Store, "store", "", "the store: a `DIR`, postgres://USER@HOST/DATABASE or s3://BUCKET/PREFIX")
	s.Flags().StringVar(&s.config.Bucket, "bucket", "", "with a store in PostgreSQL, keep large files at this `URL`: s3://BUCKET/PREFIX")
}

// addPolicyFlags adds the flags of a process that holds a master.
func (s *server) addPolicyFlags() {
	flags := s.Flags()
	s.config.SplitBytes = 64 << 20
	flags.Var((*byteSize)(&s.config.SplitBytes), "split-size", "split a region that is larger than this")
	flags.Uint64Var(&s.config.MetaSplitRows, "meta-split-rows", 50_000, "split a region of .META. that has more than `N` rows")
	flags.Float64Var(&s.config.SplitRate, "split-rate", 2500, "split a region that keeps getting more than `N` requests a second")
	flags.DurationVar(&s.config.MergeAfter, "merge-after", 10*time.Minute, "how long after an automatic split its regions may be merged, if small and idle")
	flags.DurationVar(&s.config.CommitInterval, "commit-interval", 0, commitIntervalUsage)
	flags.DurationVar(&s.config.BalanceEvery, "balance-every", 5*time.Second, "the time between rounds of the balancer")
	flags.BoolVar(&s.config.Repair, "repair", false,
		"if the master's own state is damaged, missing or an older copy, or the database has gone back in time, make it again from the rest of the store")
	flags.StringArrayVar(&s.migrations, "migrate", nil, "migrate a legacy file at start, unless that has been done: `TABLE=FILE`; may be repeated")
}

// addRowFlags adds the flags of a process that holds region servers.
func (s *server) addRowFlags() {
	s.Flags().Var((*byteSize)(&s.config.CacheBytes), "cache-size", "the most that the local copy of rows may take; by default, all but 64MiB of its disk")
	s.Flags().DurationVar(&s.config.Lease, "lease", 0, "how long a failover waits for a server that may be alive; it costs three reads of the store; by default 400ms")
	s.Flags().StringVar(&s.config.Group, "group", "", "serve the tables of `GROUP`; a program with objects defaults to the name of its first table")
	s.Flags().BoolVar(&s.followers, "followers", true, "keep warm copies of -ROOT- and .META., for quick failover; --followers=false does not")
}

// check refuses the settings that a node would silently replace with its defaults.
func (s *server) check() error {
	for _, name := range []string{"zk", "store", "data", "listen"} {
		if f := s.Flags().Lookup(name); f != nil && f.Value.String() == "" {
			return misuse(s.Command, "%s needs --%s", s.Name(), name)
		}
	}
	for _, name := range []string{"servers", "weight", "session-timeout", "checkpoint-entries", "meta-split-rows",
		"split-rate", "merge-after", "balance-every", "max-requests", "max-watchers", "slow-request"} {
		if f := s.Flags().Lookup(name); f != nil && (f.Value.String() == "0" || f.Value.String() == "0s") {
			return invalid("--%s is 0; it must be above zero", name)
		}
	}
	for _, pair := range s.migrations {
		if table, file, _ := strings.Cut(pair, "="); table == "" || file == "" {
			return invalid("bad --migrate %.64q; give TABLE=FILE", pair)
		}
	}
	if s.config.Pprof && s.config.HTTP == "" {
		return misuse(s.Command, "--pprof needs --http")
	}
	return nil
}

// logger logs on standard error: as text, or with --json as JSON.
func (p *program) logger(name string) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(name)) != nil {
		return nil, invalid("unknown --log-level %.48q; give debug, info, warn or error", name)
	}
	options := &slog.HandlerOptions{Level: level}
	if p.out.json {
		return slog.New(slog.NewJSONHandler(printableJSON{p.Stderr}, options)), nil
	}
	return slog.New(slog.NewTextHandler(p.Stderr, options)), nil
}

func standaloneCommand(p *program) *cobra.Command {
	s := newServer(p, &cobra.Command{
		Use:   "standalone",
		Short: "Run a whole cluster in this process, with no ZooKeeper",
		Long: `Run a master and several region servers in this process, with no ZooKeeper. It prints
"ready HOST:PORT" once lookups work. Only DIR/store has to be kept.`,
		Example:    "  rootmeta standalone --data ./data --servers 3",
		SuggestFor: []string{"start", "serve", "server"},
	}, node.DefaultMasterListen, node.StartStandalone)
	s.migratesFirst = true
	s.Flags().StringVar(&s.config.Data, "data", node.DefaultData, "the `DIR` to keep everything in")
	s.Flags().BoolVar(&s.config.Adopt, "adopt", false, "take the store from a cluster that has stopped")
	s.Flags().IntVar(&s.config.Servers, "servers", node.DefaultServers, "run `N` region servers")
	s.Flags().Uint16Var(&s.config.ServerPort, "server-port", 0, "give the region servers `PORT` and those after it; by default, any that are free")
	s.addPolicyFlags()
	s.addRowFlags()
	return s.Command
}

func masterCommand(p *program) *cobra.Command {
	s := newServer(p, &cobra.Command{
		Use:     "master --zk HOST:PORT --store DIR",
		Short:   "Run a master, or a standby if there is one already",
		Example: "  rootmeta master --zk zk1:2181,zk2:2181,zk3:2181 --store postgres://rootmeta@db/rootmeta",
	}, node.DefaultMasterListen, node.StartMaster)
	s.addClusterFlags()
	s.Flags().BoolVar(&s.config.Adopt, "adopt", false, "move the store to this ZooKeeper, from the one that it last used")
	s.addPolicyFlags()
	return s.Command
}

func regionServerCommand(p *program) *cobra.Command {
	s := newServer(p, &cobra.Command{
		Use:     "regionserver --zk HOST:PORT --store DIR",
		Short:   "Run a region server of the built-in row store",
		Long:    "Run a region server of the built-in row store. On SIGTERM it hands its regions to the others.",
		Example: "  rootmeta regionserver --zk zk1:2181,zk2:2181,zk3:2181 --store postgres://rootmeta@db/rootmeta --cache /var/cache/rootmeta",
	}, node.DefaultRegionServerListen, node.StartRegionServer)
	s.addClusterFlags()
	s.Flags().StringVar(&s.config.Cache, "cache", "", "a disposable `DIR` for the local copy of rows; by default a temporary one")
	s.Flags().StringVar(&s.config.Zone, "zone", "", "the `ZONE` that this server may fail with; tables are spread over zones")
	s.Flags().Float64Var(&s.config.Weight, "weight", 1, "give this server `N` times the load of one of weight 1")
	s.addRowFlags()
	return s.Command
}
