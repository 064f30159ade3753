package access

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"iter"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

const (
	anyPort = "127.0.0.1:0"
	secret  = "the secret of this test"
)

var must = harness.Must

func errOf[T any](_ T, err error) error { return err }

func wantKind(t *testing.T, what string, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("%s: got %v, want %v", what, err, kind)
	}
}

func collect[T any](all iter.Seq2[T, error]) (items []T, err error) {
	for item, err := range all {
		if err != nil {
			return items, err
		}
		items = append(items, item)
	}
	return items, nil
}

// bounded turns a hang into a failure.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// An identity is a certificate and its key.
type identity struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// issue makes a certificate for loopback or, with no issuer, an authority.
func issue(t *testing.T, name string, issuer *identity, adjust ...func(*x509.Certificate)) *identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	if issuer == nil {
		template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign
		issuer = &identity{template, key}
	} else {
		template.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1)}
	}
	for _, f := range adjust {
		f(template)
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.cert, &key.PublicKey, issuer.key)
	must(t, err)
	cert, err := x509.ParseCertificate(der)
	must(t, err)
	return &identity{cert, key}
}

func (id *identity) certPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: id.cert.Raw}))
}

func (id *identity) keyPEM(t *testing.T) string {
	der, err := x509.MarshalPKCS8PrivateKey(id.key)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

func (id *identity) trusted() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(id.cert)
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
}

// A site is a directory of credentials.
type site struct {
	t         *testing.T
	dir       string
	authority *identity
}

func newSite(t *testing.T) *site {
	s := &site{t: t, dir: t.TempDir(), authority: issue(t, "authority", nil)}
	id := issue(t, "first", s.authority)
	s.write("ca", s.authority.certPEM())
	s.write("cert", id.certPEM())
	s.write("key", id.keyPEM(t))
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) write(name, text string) string {
	must(s.t, os.WriteFile(s.path(name), []byte(text), 0o600))
	return s.path(name)
}

func (s *site) config() node.Config {
	certificates, err := rpc.LoadCertificates(s.path("cert"), s.path("key"), s.path("ca"), nil)
	must(s.t, err)
	return node.Config{Listen: anyPort, Certificates: certificates, Credentials: rpc.Credentials{Token: secret}}
}

func (s *site) dial(address, token string) *client.Client {
	c, err := client.Dial(s.t.Context(), address, client.WithTLS(s.authority.trusted()), client.WithToken(token))
	must(s.t, err)
	s.t.Cleanup(func() { must(s.t, c.Close()) })
	return c
}

func (s *site) conn(address, token string) grpc.ClientConnInterface {
	pool := rpc.NewPool(rpc.Credentials{TLS: s.authority.trusted(), Token: token})
	s.t.Cleanup(func() { must(s.t, pool.Close()) })
	return pool.Conn(address)
}

// A secured cluster is a standalone one with one region server, and the credentials that it has.
type secured struct {
	*site
	*node.Node
	ctx      context.Context
	operator *client.Client
}

func start(t *testing.T, adjust ...func(*node.Config)) *secured {
	t.Parallel()
	c := &secured{site: newSite(t), ctx: bounded(t)}
	config := c.config()
	config.Data, config.Servers, config.HTTP, config.Pprof = c.path("data"), 1, anyPort, true
	for _, f := range adjust {
		f(&config)
	}
	started := harness.Standalone(t, config)
	c.Node, c.operator = started.Node, started.Client
	return c
}

func (c *secured) regionServer() string { return c.Addresses()[1] }

func grantOf(text string) client.Grant {
	right, scope, _ := strings.Cut(text, " ")
	return client.Grant{Right: right, Scope: scope}
}

// user makes a user who has grants such as "read orders".
func (c *secured) user(name string, grants ...string) (_ *client.Client, token string) {
	c.t.Helper()
	token, err := c.operator.Admin().CreateUser(c.ctx, name)
	must(c.t, err)
	for _, g := range grants {
		must(c.t, errOf(c.operator.Admin().Grant(c.ctx, name, grantOf(g))))
	}
	return c.dial(c.Address(), token), token
}

var (
	row    = map[string]string{"n": "1"}
	all    = region.Range{}
	splits = []string{"d", "h", "m", "r", "w"}
)

// table makes a table of six regions, with a row in each.
func (c *secured) table(name string) {
	c.t.Helper()
	must(c.t, c.operator.Admin().CreateTable(c.ctx, name, client.TableSpec{SplitKeys: splits}))
	var rows []client.Mutation
	for _, key := range "aejnsx" {
		rows = append(rows, client.Mutation{Key: string(key), Columns: row})
	}
	must(c.t, errOf(c.operator.Table(name).Write(c.ctx, rows)))
}
