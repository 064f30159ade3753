package coord_test

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"testing"

	"github.com/rootmeta/rootmeta/internal/coord"
)

// Each address accepts and hangs up, as a server with no quorum does. Only Linux has so many on loopback.
func TestEveryAddressOfANameIsTriedInEachRound(t *testing.T) {
	addresses, port := []string{"127.0.0.2", "127.0.0.3", "127.0.0.4"}, "0"
	type visit struct{ address, name string }
	visits := make(chan visit, 100)
	for _, address := range addresses {
		listener, err := net.Listen("tcp", net.JoinHostPort(address, port))
		must(t, err)
		defer listener.Close()
		_, port, err = net.SplitHostPort(listener.Addr().String())
		must(t, err)
		secure := &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			visits <- visit{address, hello.ServerName}
			return nil, net.ErrClosed
		}}
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_ = tls.Server(conn, secure).Handshake()
				_ = conn.Close()
			}
		}()
	}
	z, err := coord.Open("zks://zk.test:"+port, coord.Options{
		TLS:        &tls.Config{},
		LookupHost: func(context.Context, string) ([]string, error) { return slices.Clone(addresses), nil },
	})
	must(t, err)
	defer z.Close()
	for range 2 {
		var tried []string
		for range addresses {
			v := receive(t, visits)
			if tried = append(tried, v.address); v.name != "zk.test" {
				t.Errorf("TLS asked for %q", v.name)
			}
		}
		if slices.Sort(tried); !slices.Equal(tried, addresses) {
			t.Errorf("a round tried %v", tried)
		}
	}
}
