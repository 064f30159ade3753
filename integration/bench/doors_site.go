package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/object"
)

// doorRows is a site's table of rows. Its objects are those of spreadCounters.
const doorRows = "rows"

// A plan says how to set up a site.
type plan struct {
	name                      string
	regions, keys, valueBytes int
	turn                      time.Duration
	env                       []string
	secured                   bool // by TLS and tokens
	checkpointed              bool // once it has been filled
	// With these two it is a fleet, which has only the Go client's door. Otherwise it is standalone.
	zooKeeper, store string
}

func (t *trial) basePlan(name string) plan {
	return plan{name: name, regions: t.manyRegions(), keys: sized(t, 10_000, 256), valueBytes: smallBytes, turn: briefTurn}
}

// A site is a cluster with a table of rows and one of objects, both filled, and its doors.
type site struct {
	plan
	*cluster
	doors map[string]door
	value string

	user      *client.Client
	userToken string
	tls       *tls.Config
	api       string
	web       *http.Client

	versions  []uint64     // of the rows that are written conditionally
	sent      atomic.Int64 // messages
	delivered int64        // of those, when last asked
}

func (s *site) anyKey() string { return rowKey(rand.IntN(s.keys)) }

// Objects are filled by a call each, so there are fewer of them.
func (s *site) objects() int      { return min(s.keys, 2000) }
func (s *site) anyObject() string { return rowKey(rand.IntN(s.objects())) }

// awaitMessages returns once all that were sent have run. One process runs them all.
func (s *site) awaitMessages(ctx context.Context) error {
	if s.delivered >= s.sent.Load() {
		return nil
	}
	return await(ctx, "the messages", pollEvery, func() (bool, error) {
		tally, err := getTally.Call(ctx, s.Client, rowKey(0), struct{}{})
		s.delivered = tally.Credits
		return s.delivered >= s.sent.Load(), err
	})
}

func (t *trial) sites(ctx context.Context, plans ...plan) (sites []*site, _ error) {
	for _, p := range plans {
		s, err := t.site(ctx, p)
		if err != nil {
			return nil, fmt.Errorf("setting up %s: %w", p.name, err)
		}
		sites = append(sites, s)
	}
	return sites, nil
}

func (t *trial) site(ctx context.Context, p plan) (*site, error) {
	s := &site{plan: p, value: rowValue(p.valueBytes), versions: make([]uint64, 32*manyCallers)}
	if err := s.start(ctx, t); err != nil {
		return nil, err
	}
	if err := s.fill(ctx); err != nil {
		return nil, err
	}
	if err := s.admitUser(ctx, t); err != nil {
		return nil, err
	}
	if s.doors = map[string]door{goDoor: s.goDoor()}; s.api == "" {
		return s, nil
	}
	conns, err := s.plainConns(ctx, t)
	s.doors[httpDoor], s.doors[gatewayDoor], s.doors[ownerDoor] = s.httpDoor(), gatewayThrough(conns[s.address]), s.ownersThrough(conns)
	return s, err
}

func (s *site) start(ctx context.Context, t *trial) error {
	if s.zooKeeper != "" {
		f, _, err := t.objectFleet(ctx, s.zooKeeper, s.store, 1, s.env...)
		if err == nil {
			s.cluster = &f.cluster
		}
		return err
	}
	free, err := freeAddresses(ctx, 2)
	if err != nil {
		return err
	}
	node := &standalone{cluster: cluster{address: free[0]}, data: t.newPath("data")}
	s.cluster, s.api = &node.cluster, "http://"+free[1]
	if s.secured {
		if err := s.secure(t); err != nil {
			return err
		}
		s.api = "https://" + free[1]
	}
	node.env = slices.Concat(s.env, []string{withObjects, "ROOTMETA_API=" + free[1]})
	if err := node.launch(ctx, t); err != nil {
		return err
	}
	if _, err := node.process.address(ctx); err != nil {
		return err
	}
	s.web = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 2 * manyCallers, TLSClientConfig: s.tls.Clone()}}
	t.cleanup(s.web.CloseIdleConnections)
	if s.Client, err = s.connectAs(ctx, t, s.token); err != nil {
		return err
	}
	return s.holdStill(ctx)
}

// secure gives the site a secret, and httptest's certificate for loopback, which is its own authority.
func (s *site) secure(t *trial) error {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	s.token, s.tls = benchSecret, &tls.Config{RootCAs: x509.NewCertPool()}
	s.tls.RootCAs.AddCert(server.Certificate())
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	for name, content := range map[string][]byte{
		"TLS_CA": certificate, "TLS_CERT": certificate, "TOKEN_FILE": []byte(benchSecret),
		"TLS_KEY": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	} {
		path := t.newPath(name)
		s.env = append(s.env, "ROOTMETA_"+name+"="+path)
		err = errors.Join(err, os.WriteFile(path, content, 0o600))
	}
	return err
}

func (s *site) connectAs(ctx context.Context, t *trial, token string) (*client.Client, error) {
	options := []client.Option{client.WithToken(token)}
	if s.secured {
		options = append(options, client.WithTLS(s.tls))
	}
	c, err := s.dial(ctx, options...)
	if err == nil {
		t.cleanup(func() { _ = c.Close() }) // Nothing is in flight.
	}
	return c, err
}

func (s *site) fill(ctx context.Context) error {
	err := cmp.Or(s.Admin().CreateTable(ctx, doorRows, client.TableSpec{Regions: uint64(s.regions)}), s.recut(ctx, spreadCounters, s.regions))
	if err == nil {
		err = fill(ctx, s.Table(doorRows), s.keys, s.valueBytes, rowKey, nil)
	}
	if err == nil && s.checkpointed {
		_, err = s.Admin().Checkpoint(ctx, doorRows)
	}
	if err != nil {
		return err
	}
	// A region's first idempotency key or message puts a flag in the store. No turn should pay for that.
	return second(callers(manyCallers)(s.objects(), func(i int) error {
		return second(keepText.Call(ctx, s.Client, rowKey(i), s.value, object.IdempotencyKey("first")))
	}))
}

// admitUser makes the user whom the doors call as, since the cluster's secret is checked against no grants.
func (s *site) admitUser(ctx context.Context, t *trial) (err error) {
	if s.user = s.Client; !s.secured {
		return nil
	}
	s.userToken, err = s.Admin().CreateUser(ctx, "user")
	for _, table := range []string{doorRows, spreadCounters} {
		err = cmp.Or(err, second(s.Admin().Grant(ctx, "user", client.Grant{Right: "write", Scope: table})))
	}
	if err == nil {
		s.user, err = s.connectAs(ctx, t, s.userToken)
	}
	return err
}

// plainConns returns a connection to each node, by address, with gRPC's default settings.
func (s *site) plainConns(ctx context.Context, t *trial) (map[string]*grpc.ClientConn, error) {
	options := []grpc.DialOption{grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials())}
	if s.secured {
		options = append(options, grpc.WithTransportCredentials(credentials.NewTLS(s.tls)), grpc.WithPerRPCCredentials(rpc.FixedTokens(s.userToken)))
	}
	nodes, err := s.Admin().Status(ctx)
	if err != nil {
		return nil, err
	}
	conns := map[string]*grpc.ClientConn{}
	for _, node := range nodes {
		conn, err := grpc.NewClient("passthrough:///"+node.Server, options...)
		if err != nil {
			return nil, err
		}
		t.cleanup(func() { _ = conn.Close() }) // Nothing is in flight.
		conns[node.Server] = conn
	}
	return conns, nil
}
