package access

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

// startZooKeeper starts an empty ZooKeeper whose one port is its secureClientPort. It trusts the site's authority.
func (s *site) startZooKeeper(address string, issuer *identity) (kill func()) {
	fixture.SkipIfShort(s.t)
	jar := cmp.Or(os.Getenv("ROOTMETA_ZOOKEEPER_JAR"), "/usr/share/java/zookeeper.jar")
	_, noJar := os.Stat(jar)
	if err := cmp.Or(errOf(exec.LookPath("java")), noJar); err != nil {
		fixture.Missing(s.t, "ZooKeeper")
	}
	classes := jar
	for _, netty := range []string{"codec", "resolver", "transport-native-unix-common"} { // Debian's jar names only part of Netty.
		classes += string(os.PathListSeparator) + filepath.Join(filepath.Dir(jar), "netty-"+netty+".jar")
	}
	id := issue(s.t, "zookeeper", issuer)
	host, port, err := net.SplitHostPort(address)
	must(s.t, err)
	settings := s.write("zoo.cfg", strings.Join([]string{
		"dataDir=" + s.t.TempDir(), "tickTime=500", "admin.enableServer=false", "forceSync=no", "preAllocSize=1024",
		"secureClientPortAddress=" + host, "secureClientPort=" + port,
		"serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory",
		"ssl.keyStore.location=" + s.write("zookeeper.pem", id.keyPEM(s.t)+id.certPEM()),
		"ssl.trustStore.location=" + s.write("authority.pem", s.authority.certPEM()),
		"ssl.clientAuth=want",
	}, "\n"))
	java := exec.CommandContext(s.t.Context(), "java", "-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-cp", classes, "org.apache.zookeeper.server.quorum.QuorumPeerMain", settings)
	java.Stdout, java.Stderr = s.t.Output(), s.t.Output()
	must(s.t, java.Start())
	kill = sync.OnceFunc(func() {
		_ = java.Process.Kill()
		_ = java.Wait() // It is killed, so its status says nothing.
	})
	s.t.Cleanup(kill)
	return kill
}

func TestAClusterOnASecureZooKeeper(t *testing.T) {
	t.Parallel()
	c := &secured{site: newSite(t), ctx: bounded(t)}
	config := c.config()
	port := fixture.FreeAddress(t)
	address, killZooKeeper := "zks://"+port, c.startZooKeeper(port, c.authority)
	config.ZK, config.Store, config.HTTP = address, c.path("store"), anyPort

	var nodes [2]*node.Node
	var starts errgroup.Group
	for i, start := range []func(context.Context, node.Config) (*node.Node, error){node.StartMaster, node.StartRegionServer} {
		starts.Go(func() (err error) {
			if nodes[i], err = start(c.ctx, config); err == nil {
				t.Cleanup(nodes[i].Crash)
			}
			return err
		})
	}
	must(t, starts.Wait())
	c.Node, c.operator = nodes[0], c.dial(address, secret)
	c.table("t")
	_, token := c.user("billing", "write t")
	must(t, errOf(c.dial(address, token).Table("t").Put(c.ctx, "k", row)))

	// A region server knows nothing of the group, but tells the way to the master and renews the lease.
	_, token = c.user("indexer", "serve docs")
	joining := regionserver.Config{Cluster: nodes[1].Address(), Group: "docs", Endpoint: "indexer-1", Token: token, TLS: c.authority.trusted()}
	member, err := regionserver.Join(c.ctx, joining, idle{})
	must(t, err)
	must(t, c.operator.Admin().CreateTable(c.ctx, "pages", client.TableSpec{Group: "docs"}))
	must(t, member.Serve(c.ctx, "pages", "k", func(context.Context, region.Route) error { return nil }))
	must(t, member.Shutdown(c.ctx))

	servers, err := c.operator.Admin().Status(c.ctx)
	must(t, err)
	for _, n := range nodes {
		if !slices.ContainsFunc(servers, func(s client.ServerInfo) bool { return s.Server == n.Address() && s.HTTP == n.HTTPAddress() }) {
			t.Errorf("%v does not say that %s has its page at %s", servers, n.Address(), n.HTTPAddress())
		}
	}

	config.Credentials.Token = "the secret of another cluster"
	wantKind(t, "a master with another secret", errOf(node.StartMaster(c.ctx, config)), region.ErrDenied)

	killZooKeeper()
	for _, c.Node = range nodes {
		for _, path := range []string{"/healthz", "/readyz"} {
			if got := c.httpStatus(http.MethodGet, path, asBearer("")); got != http.StatusOK {
				t.Errorf("%s of %s without ZooKeeper: status %d", path, c.Address(), got)
			}
		}
	}

	// It comes back empty and under a new authority, which the running nodes take from their file.
	next := issue(t, "the next authority", nil)
	c.write("ca", c.authority.certPEM()+next.certPEM())
	c.startZooKeeper(port, next)
	both := c.authority.trusted()
	both.RootCAs.AddCert(next.cert)
	newcomer, err := client.Dial(c.ctx, address, client.WithTLS(both), client.WithToken(secret))
	must(t, err)
	defer newcomer.Close()
	must(t, errOf(newcomer.Table("t").Get(c.ctx, "k")))
}
