package node

import (
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/internal/rpc"
)

// This opens no socket: it asks only the check that comes before any.
func TestListeningBeyondLoopbackNeedsTLSAndASecret(t *testing.T) {
	secret, certificates := rpc.FixedTokens("s"), &rpc.Certificates{}
	for _, test := range []struct {
		host   string
		config Config
		want   string
	}{
		{"127.0.0.1", Config{}, ""},
		{"::1", Config{}, ""},
		{"localhost", Config{}, ""},
		{"", Config{}, "--tls-ca) and a secret"},
		{"0.0.0.0", Config{Secrets: secret}, "needs TLS"},
		{"node.example", Config{Certificates: certificates}, "needs a secret"},
		{"0.0.0.0", Config{Certificates: certificates, Secrets: secret}, ""},
		{"0.0.0.0", Config{Insecure: true}, ""},
	} {
		err := test.config.checkExposure("--listen", binding{host: test.host, port: "1"})
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%q: got %v, want %q", test.host, err, test.want)
		}
	}
	if _, err := (Config{HTTP: ":1"}).secure(binding{host: "127.0.0.1"}, binding{port: "1"}, binding{}); err == nil || !strings.HasPrefix(err.Error(), "--http") {
		t.Errorf("--http beyond loopback: %v", err)
	}
}
