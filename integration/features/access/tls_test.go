package access

import (
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/cli"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// shown returns the name on the certificate of a port.
func (c *secured) shown(address string) string {
	settings := c.authority.trusted()
	settings.NextProtos = []string{"h2"}
	conn, err := (&tls.Dialer{Config: settings}).DialContext(c.ctx, "tcp", address)
	must(c.t, err)
	defer conn.Close()
	return conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName
}

func TestCertificatesAreReloadedOnceTheyAreWhole(t *testing.T) {
	c := start(t)
	next := issue(t, "the second", c.authority)
	key := next.keyPEM(t)
	for _, step := range []struct{ file, text, want string }{
		{"cert", next.certPEM(), "first"},
		{"key", key[:len(key)/2], "first"},
		{"key", key, "the second"},
		{"cert", "", "the second"},
	} {
		c.write(step.file, step.text)
		for _, address := range append(c.Addresses(), c.HTTPAddress()) {
			// A handshake that meets another in the middle of a reload has the old pair.
			harness.Eventually(t, address+" showed "+step.want, func() bool { return c.shown(address) == step.want })
		}
	}
}

func TestAMismatchIsOneLineAndNoTimeout(t *testing.T) {
	c := start(t)
	plain, err := node.StartStandalone(c.ctx, node.Config{Listen: anyPort, Data: t.TempDir(), Servers: 1})
	must(t, err)
	defer plain.Crash()
	ca, token := c.path("ca"), c.write("token", " \n"+secret+"\r\n")
	for _, test := range []struct {
		address, ca, token string
		status             int
		want               string
	}{
		{c.Address(), ca, token, 0, ""},
		{c.Address(), "", token, 3, "needs TLS: give --tls-ca"},
		{plain.Address(), ca, token, 3, "does not use TLS"},
		{c.Address(), c.write("other", issue(t, "other", nil).certPEM()), token, 3, "unknown authority"},
		{c.Address(), ca, "", 3, "needs a token"},
		{c.Address(), ca, c.write("wrong", "guess"), 3, "check --token-file"},
		{c.Address(), token, token, 2, "PEM"},
	} {
		for _, command := range [][]string{{"tables"}, {"locate", "--", region.RootTable, "k"}, {"balance"}} {
			var stdout, stderr strings.Builder
			args := append([]string{"--cluster", test.address, "--tls-ca", test.ca, "--token-file", test.token, "--timeout", "5s"}, command...)
			status := cli.Run(c.ctx, args, cli.Environment{Stdout: &stdout, Stderr: &stderr, Getenv: func(string) string { return "" }})
			if line := stderr.String(); status != test.status || !strings.Contains(line, test.want) || strings.Contains(line, "timed out") || strings.Count(line, "\n") > 1 {
				t.Errorf("%v: exit %d, %q; want %d, %q", command, status, line, test.status, test.want)
			}
		}
	}
}

func TestACertificateForAnotherHostOrAnExpiredOneIsNotTaken(t *testing.T) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer log.Close()
	c := start(t, func(config *node.Config) {
		dir := filepath.Dir(config.Data)
		config.Certificates, err = rpc.LoadCertificates(dir+"/cert", dir+"/key", dir+"/ca", slog.New(slog.NewTextHandler(log, nil)))
		must(t, err)
	})
	for why, spoil := range map[string]func(*x509.Certificate){
		"not 127.0.0.1": func(c *x509.Certificate) { c.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 2)} },
		"it expired":    func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) },
	} {
		bad := issue(t, "bad", c.authority, spoil)
		c.write("cert", bad.certPEM())
		c.write("key", bad.keyPEM(t))
		harness.Eventually(t, "the log said "+why, func() bool {
			if shown := c.shown(c.Address()); shown != "first" {
				t.Fatalf("the port shows %s", shown)
			}
			text, _ := os.ReadFile(log.Name())
			return strings.Contains(string(text), why)
		})
	}
}
