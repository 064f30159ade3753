package rpc

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/rootmeta/rootmeta/region"
)

// This opens no socket: it asks only what gRPC asks before each call.
func TestATokenLeavesTheMachineOnlyOverTLS(t *testing.T) {
	for _, test := range []struct {
		ip             string
		auth           credentials.AuthInfo
		insecure, sent bool
	}{
		{"127.0.0.1", nil, false, true},
		{"::1", nil, false, true},
		{"192.0.2.1", nil, false, false},
		{"192.0.2.1", credentials.TLSInfo{}, false, true},
		{"192.0.2.1", nil, true, true},
	} {
		ctx := peer.NewContext(t.Context(), &peer.Peer{Addr: &net.TCPAddr{IP: net.ParseIP(test.ip)}, AuthInfo: test.auth})
		headers, err := FixedTokens("token").Credentials(test.insecure).GetRequestMetadata(ctx)
		if (len(headers) > 0) != test.sent || !test.sent && !errors.Is(callError(err, test.ip, false), region.ErrDenied) {
			t.Errorf("%+v: got %v, %v", test, headers, err)
		}
		if _, err := FixedTokens("").GetRequestMetadata(ctx); err != nil {
			t.Errorf("%+v, with no token: %v", test, err)
		}
	}
}

func TestAShortSecretIsNotTakenUpFromAChangedFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const long = "the secret of this test"
		file := filepath.Join(t.TempDir(), "secret")
		written := os.WriteFile(file, []byte(long), 0o600)
		tokens, err := LoadTokens(file, nil)
		if err := errors.Join(written, err, tokens.UseAsSecrets(), os.WriteFile(file, []byte(long+"\nx"), 0o600)); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * rereadEvery)
		if tokens.Accept("x") || !tokens.Accept(long) {
			t.Errorf("the secrets are %q", tokens.All())
		}
	})
}
