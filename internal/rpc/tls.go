package rpc

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/rootmeta/rootmeta/region"
)

// ServerOption secures a gRPC port.
func (c *Certificates) ServerOption() grpc.ServerOption {
	return grpc.Creds(transport{credentials.NewTLS(c.Server()), c})
}

// DialOption has each new connection trust the authorities as they are then.
func (c *Certificates) DialOption() grpc.DialOption {
	return grpc.WithTransportCredentials(transport{credentials.NewTLS(c.Client()), c})
}

type transport struct {
	credentials.TransportCredentials
	certificates *Certificates
}

func (t transport) Clone() credentials.TransportCredentials { return t }

func (t transport) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return credentials.NewTLS(t.certificates.Client()).ClientHandshake(ctx, authority, conn)
}

func (t transport) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return t.TransportCredentials.ServerHandshake(&tlsOnlyConn{Conn: conn})
}

// goAway is the HTTP/2 frame GOAWAY, with the code INADEQUATE_SECURITY.
const goAway = "\x00\x00\x08\x07\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x0c"

// A tlsOnlyConn answers plain HTTP/2 with goAway. Hanging up would look like a restart, which callers
// wait out; accepting the connection in order to refuse its calls would have them send their tokens in the clear.
type tlsOnlyConn struct {
	net.Conn
	begun bool
}

func (c *tlsOnlyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.begun || n == 0 {
		return n, err
	}
	if c.begun = true; p[0] != 'P' { // of "PRI * HTTP/2.0"
		return n, err
	}
	if _, err := io.WriteString(c.Conn, goAway); err == nil {
		// Closing with bytes unread would reset the connection, and might lose the frame.
		_, _ = io.CopyN(io.Discard, c.Conn, MaxHeaderBytes)
	}
	return 0, errors.New("the caller does not use TLS")
}

// tlsMismatch recognizes a failure to connect that no retry will mend. gRPC passes on only its text.
func tlsMismatch(address, failure string) error {
	_, cause, unverified := strings.Cut(failure, "x509: ")
	switch {
	case unverified:
		return region.Errorf(region.ErrDenied, "cannot trust the TLS certificate of %s: %s; check --tls-ca and the address",
			address, region.Escape(strings.ReplaceAll(strings.TrimSuffix(cause, `"`), `\"`, `"`)))
	case strings.Contains(failure, "does not look like a TLS handshake"):
		return region.Errorf(region.ErrDenied, "%s does not use TLS: leave out --tls-ca", address)
	case strings.Contains(failure, "not a settings frame: *http2.GoAwayFrame"):
		return region.Errorf(region.ErrDenied, "%s needs TLS: give --tls-ca", address)
	}
	return nil
}
