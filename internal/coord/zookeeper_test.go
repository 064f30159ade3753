package coord_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

const shortSession = time.Second

// These each get an empty path of one shared ensemble.
var zooKeeperOnly = map[string]func(t *testing.T, address string){
	"the root pointer is readable JSON": func(t *testing.T, address string) {
		must(t, dial(t, address, coord.Options{}).SetRoot(bounded(t), pointer(4)))
		conn, path := stranger(t, address)
		data, _, err := conn.Get(path + "/root-region-server")
		if want := `{"server":"root:4","start_code":7,"epoch":4}`; err != nil || string(data) != want {
			t.Errorf("got %s, %v; want %s", data, err, want)
		}
	},
	"a reader writes nothing and sees a cluster appear": func(t *testing.T, address string) {
		reader := dial(t, address, coord.Options{})
		conn, path := stranger(t, address)
		if found, _, err := conn.Exists(path); found || err != nil {
			t.Fatalf("the path exists: %v, %v", found, err)
		}
		register(t, dial(t, address, coord.Options{}), server("a:1"))
		awaitMembers(t, reader, server("a:1"))
	},
	"with a secret others can read and change nothing": func(t *testing.T, address string) {
		must(t, dial(t, address, coord.Options{}).SetRoot(bounded(t), pointer(1))) // from before there was a secret
		owner := dial(t, address, coord.Options{Secrets: rpc.FixedTokens("right").All})
		register(t, owner, server("a:1"))
		campaign(t, owner, "a:1")
		if view, _ := dial(t, address, coord.Options{}).View(); view.Root != pointer(1) || view.Master != "a:1" {
			t.Errorf("a reader sees %+v", view)
		}
		conn, path := stranger(t, address)
		_, setErr := conn.Set(path+"/root-region-server", nil, -1)
		_, createErr := conn.Create(path+"/members/x", nil, 0, zk.WorldACL(zk.PermAll))
		for _, err := range []error{setErr, createErr, conn.Delete(path+"/master", -1)} {
			if !errors.Is(err, zk.ErrNoAuth) {
				t.Errorf("a stranger's change returned %v, want ErrNoAuth", err)
			}
		}
		for _, secret := range []string{"", "wrong"} {
			if err := dial(t, address, coord.Options{Secrets: rpc.FixedTokens(secret).All}).Register(bounded(t), server("b:1")); !errors.Is(err, region.ErrDenied) {
				t.Errorf("with the secret %q, Register returned %v, want ErrDenied", secret, err)
			}
		}
	},
	"TLS verifies the server": func(t *testing.T, address string) {
		source := httptest.NewTLSServer(nil) // for its certificate
		source.Close()
		roots := x509.NewCertPool()
		roots.AddCert(source.Certificate())
		secured := newProxy(t, address, &tls.Config{Certificates: source.TLS.Certificates}).address
		register(t, dial(t, secured, coord.Options{TLS: &tls.Config{RootCAs: roots}}), server("a:1"))

		distrustful, err := coord.Open(secured, coord.Options{TLS: &tls.Config{RootCAs: x509.NewCertPool()}})
		must(t, err)
		defer distrustful.Close()
		awaitTrouble(t, distrustful, "certificate")
	},
	"a master that is cut off loses only when it sees its successor": func(t *testing.T, address string) {
		link := newProxy(t, address, nil)
		var admissions atomic.Int32
		cut := dial(t, link.address, coord.Options{SessionTimeout: shortSession, Admit: func(context.Context, coord.Stamp) error {
			admissions.Add(1)
			return nil
		}})
		register(t, cut, server("a:1"))
		lost, _ := campaign(t, cut, "a:1")
		before := admissions.Load()

		link.cut(true)
		standby := dial(t, address, coord.Options{})
		campaign(t, standby, "b:1")
		awaitMembers(t, standby)
		if view := await(t, cut, func(v coord.View) bool { return !v.Connected }); view.Master != "a:1" || len(view.Members) != 1 || isClosed(lost) {
			t.Errorf("while cut off: view %+v, lost %v; want the last view, and no loss", view, isClosed(lost))
		}

		link.cut(false)
		receive(t, lost)
		awaitMembers(t, standby, server("a:1"))
		if admissions.Load() == before {
			t.Error("the new session registered without being admitted")
		}
	},
	"a reconnection sees what changed, though its old watches never fire": func(t *testing.T, address string) {
		register(t, dial(t, address, coord.Options{}), server("a:1"))
		link := newProxy(t, address, nil)
		link.dropsWatches.Store(true)
		reader := dial(t, link.address, coord.Options{SessionTimeout: time.Hour})
		link.cut(true)
		register(t, dial(t, address, coord.Options{}), server("b:1"))
		link.cut(false)
		awaitMembers(t, reader, server("a:1"), server("b:1"))
		must(t, dial(t, address, coord.Options{}).SetRoot(bounded(t), pointer(3)))
		await(t, reader, func(v coord.View) bool { return v.Root == pointer(3) })
	},
	"a crash leaves its nodes until the session expires": func(t *testing.T, address string) {
		lasting, expiring := dial(t, address, coord.Options{SessionTimeout: longSession}), dial(t, address, coord.Options{SessionTimeout: shortSession})
		register(t, lasting, server("a:1"))
		register(t, expiring, server("b:1"))
		lasting.Abandon()
		expiring.Abandon()
		awaitMembers(t, dial(t, address, coord.Options{}), server("a:1"))
	},
	"a deleted registration comes back": func(t *testing.T, address string) {
		member := dial(t, address, coord.Options{})
		register(t, member, server("a:1"))
		conn, path := stranger(t, address)
		_, err := conn.Multi(&zk.DeleteRequest{Path: path + "/members/regionserver@a:1", Version: -1},
			&zk.DeleteRequest{Path: path + "/members", Version: -1}, &zk.DeleteRequest{Path: path, Version: -1})
		must(t, err)
		awaitMembers(t, dial(t, address, coord.Options{}), server("a:1"))
	},
	"a campaign is admitted afresh, and a refusal ends the session": func(t *testing.T, address string) {
		var refuse atomic.Bool
		z := dial(t, address, coord.Options{SessionTimeout: longSession, Admit: func(context.Context, coord.Stamp) error {
			if refuse.Load() {
				return region.Errorf(region.ErrInvalid, "moved")
			}
			return nil
		}})
		register(t, z, server("a:1"))
		refuse.Store(true)
		if _, _, err := z.Campaign(bounded(t), "a:1"); !errors.Is(err, region.ErrInvalid) || !errors.Is(z.Err(), region.ErrInvalid) {
			t.Errorf("Campaign returned %v and Err %v, want the refusal", err, z.Err())
		}
		awaitMembers(t, dial(t, address, coord.Options{}))
	},
	"a stamp is swapped only from what it holds": func(t *testing.T, address string) {
		var won []bool
		var held []byte
		dial(t, address, coord.Options{Admit: func(ctx context.Context, stamp coord.Stamp) (err error) {
			for _, swap := range [][2]string{{"x", "a"}, {"", "b"}, {"", "c"}, {"b", "d"}} {
				ok, err := stamp.Swap(ctx, []byte(swap[0]), []byte(swap[1]))
				if err != nil {
					return err
				}
				won = append(won, ok)
			}
			held, err = stamp.Read(ctx)
			return err
		}})
		if !slices.Equal(won, []bool{false, true, false, true}) || string(held) != "d" {
			t.Errorf("the swaps went %v and left %q", won, held)
		}
	},
}

func TestAMasterOutlastsARestartAndMembersRefillAWipe(t *testing.T) {
	t.Parallel()
	ensemble := fixture.ZooKeeper(t)
	master := dial(t, ensemble.Address(), coord.Options{SessionTimeout: 3 * time.Second})
	member := dial(t, ensemble.Address(), coord.Options{SessionTimeout: shortSession})
	register(t, member, server("a:1"))
	lost, _ := campaign(t, master, "m:1")
	must(t, master.SetRoot(bounded(t), pointer(5)))

	ensemble.Stop()
	await(t, master, func(v coord.View) bool { return !v.Connected })
	awaitTrouble(t, master, "connection refused")
	ensemble.Start()
	must(t, master.Sync(bounded(t)))
	awaitMembers(t, master, server("a:1"))
	if isClosed(lost) {
		t.Error("the master lost the lead to a restart")
	}

	await(t, member, func(v coord.View) bool { return v.Root == pointer(5) })
	master.Abandon()
	ensemble.Wipe()
	await(t, dial(t, ensemble.Address(), coord.Options{}), func(v coord.View) bool {
		return v.Root == pointer(5) && v.Master == "" && slices.Equal(v.Members, []coord.Member{server("a:1")})
	})
}

func TestSessionsPassOverSilentAndDeadHosts(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0") // The kernel accepts for it, as for a frozen process.
	must(t, err)
	defer silent.Close()
	ensemble := fixture.ZooKeeperEnsemble(t, 3)
	address := ensemble.Address() + "," + silent.Addr().String()
	var sessions []*coord.ZooKeeper
	for range 8 { // Each starts at a random host.
		z, err := coord.Open(address, coord.Options{SessionTimeout: longSession})
		must(t, err)
		defer z.Close()
		sessions = append(sessions, z)
	}
	var members []coord.Member
	for i, z := range sessions {
		members = append(members, server("a:"+strconv.Itoa(i+1)))
		register(t, z, members[i])
	}
	lost, _ := campaign(t, sessions[0], "a:1")

	ensemble.Stop(2) // The highest id wins a tie, so this is most likely the leader.
	must(t, sessions[1].SetRoot(bounded(t), pointer(2)))
	for _, z := range sessions {
		await(t, z, func(v coord.View) bool { return v.Root == pointer(2) && slices.Equal(v.Members, members) })
	}
	if isClosed(lost) {
		t.Error("the master lost the lead")
	}
}

func TestAPortThatIsNotZooKeepersIsNamed(t *testing.T) {
	web, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer web.Close()
	go func() {
		for conn, err := web.Accept(); err == nil; conn, err = web.Accept() {
			_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}()
	z, err := coord.Open(web.Addr().String(), coord.Options{})
	must(t, err)
	defer z.Close()
	awaitTrouble(t, z, "is not ZooKeeper's client port")
}

func TestAnEnsembleThatHangsUpIsNamedAndDialledLessAndLess(t *testing.T) {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer port.Close()
	z, err := coord.Open(port.Addr().String(), coord.Options{})
	must(t, err)
	defer z.Close()
	began := time.Now()
	for range 5 {
		conn, err := port.Accept()
		must(t, err)
		_, _ = conn.Read(make([]byte, 1024))
		must(t, conn.Close())
	}
	if took := time.Since(began); took < time.Second {
		t.Errorf("five dials took only %v", took)
	}
	awaitTrouble(t, z, "it has no quorum")
}

func TestAFailureOfTheStoreIsNotBlamedOnZooKeeper(t *testing.T) {
	refused := make(chan struct{}, 2)
	z, err := coord.Open(fixture.ZooKeeper(t).Address(), coord.Options{Admit: func(ctx context.Context, _ coord.Stamp) error {
		select {
		case refused <- struct{}{}:
		case <-ctx.Done():
		}
		return errors.New("the bucket is down")
	}})
	must(t, err)
	defer z.Close()
	receive(t, refused)
	receive(t, refused)
	if got := z.Trouble(nil).Error(); got != "cannot reach the store: the bucket is down" {
		t.Errorf("got %q", got)
	}
}

// awaitTrouble waits until a timeout names the address and the cause.
func awaitTrouble(t *testing.T, z *coord.ZooKeeper, cause string) {
	t.Helper()
	for limit := bounded(t); ; {
		ctx, cancel := context.WithTimeout(limit, 10*time.Millisecond)
		err := z.Sync(ctx)
		cancel()
		if errors.Is(err, region.ErrUnavailable) && strings.Contains(err.Error(), cause) && strings.Contains(err.Error(), z.Address().String()) {
			return
		}
		if err == nil || limit.Err() != nil {
			t.Fatalf("got %v, want ErrUnavailable with the address and %q", err, cause)
		}
	}
}

// stranger connects as any other user of the ensemble would.
func stranger(t *testing.T, address string) (conn *zk.Conn, path string) {
	t.Helper()
	parsed, err := coord.ParseAddress(address)
	must(t, err)
	conn, _, err = zk.Connect(parsed.Hosts, longSession, zk.WithLogInfo(false))
	must(t, err)
	t.Cleanup(conn.Close)
	return conn, parsed.Path
}

// A proxy is a link to ZooKeeper that can be cut, and that can end TLS.
type proxy struct {
	address string
	// dropsWatches loses the request by which a client restores its watches.
	dropsWatches atomic.Bool

	mu    sync.Mutex
	down  bool
	conns []net.Conn
}

func newProxy(t *testing.T, address string, secure *tls.Config) *proxy {
	t.Helper()
	target, err := coord.ParseAddress(address)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	p := &proxy{address: listener.Addr().String() + target.Path}
	t.Cleanup(func() {
		must(t, listener.Close())
		p.cut(true)
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			p.link(near, target.Hosts[0])
		}
	}()
	return p
}

func (p *proxy) link(near net.Conn, host string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.down {
		_ = near.Close()
		return
	}
	far, err := net.Dial("tcp", host)
	if err != nil {
		_ = near.Close()
		return
	}
	p.conns = append(p.conns, near, far)
	go func() {
		_, _ = io.Copy(near, far)
		_ = near.Close()
	}()
	go func() {
		defer far.Close()
		const setWatches = 101
		for length := make([]byte, 4); ; { // A request is its length, its id, its operation and the rest.
			if _, err := io.ReadFull(near, length); err != nil {
				return
			}
			request := make([]byte, binary.BigEndian.Uint32(length))
			if _, err := io.ReadFull(near, request); err != nil {
				return
			}
			if !p.dropsWatches.Load() || binary.BigEndian.Uint32(request[4:]) != setWatches {
				_, _ = far.Write(slices.Concat(length, request)) // If it fails, the copy above hangs up.
			}
		}
	}()
}

func (p *proxy) cut(down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.down, p.conns = down, nil
}
