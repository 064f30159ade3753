package node_test

import (
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

func expectRefusal(t *testing.T, start starter, config node.Config, mention string) {
	t.Helper()
	n, err := start(bounded(t), config)
	if err == nil {
		n.Crash()
	}
	if !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), mention) {
		t.Fatalf("got %v, want a refusal that mentions %s", err, mention)
	}
}

func TestASecuredStoreIsNotServedWithoutASecret(t *testing.T) {
	open := node.Config{Listen: anyPort, Data: t.TempDir(), Servers: 1, Insecure: true}
	secured := open
	secured.Secrets = rpc.FixedTokens("fifteen letters")
	expectRefusal(t, node.StartStandalone, secured, "at least 16")
	for _, secret := range []string{"the secret of this test", "the one that replaces it"} {
		secured.Secrets = rpc.FixedTokens(secret)
		startAll(t, secured, node.StartStandalone)[0].Crash()
	}
	silent, err := net.Listen("tcp", anyPort) // The refusal comes before any word with ZooKeeper.
	must(t, err)
	defer silent.Close()
	open.ZK, open.Store = silent.Addr().String(), filepath.Join(open.Data, "store")
	for _, start := range []starter{node.StartStandalone, node.StartMaster, node.StartRegionServer} {
		expectRefusal(t, start, open, "--token-file")
	}
	must(t, os.Remove(filepath.Join(open.Store, "secured")))
	startAll(t, open, node.StartStandalone)
}

func TestASecretThatCannotBeSentIsRefused(t *testing.T) {
	const secret = "the secret of this test"
	config := node.Config{Listen: anyPort, Data: filepath.Join(t.TempDir(), "data"), Servers: 1}
	for _, config.Credentials.Token = range []string{secret + "\n", secret + " ", "\uFEFF" + secret, secret + "\n" + secret} {
		expectRefusal(t, node.StartStandalone, config, "printable ASCII")
		expectAbsent(t, config.Data)
	}
	config.Credentials.Token = secret
	startAll(t, config, node.StartStandalone)
}

func TestAStoreIsNotTakenForAnEmptyDataDirectory(t *testing.T) {
	config := node.Config{Listen: anyPort, Data: t.TempDir(), Servers: 1}
	startAll(t, config, node.StartStandalone)[0].Crash()
	for _, deeper := range []string{"store", "shards"} {
		config.Data = filepath.Join(config.Data, deeper)
		expectRefusal(t, node.StartStandalone, config, "is a store")
		expectAbsent(t, filepath.Join(config.Data, "store"))
	}
}

func TestThePageAnswersOnlyToItsOwnName(t *testing.T) {
	n := startAll(t, node.Config{Listen: anyPort, HTTP: anyPort, Pprof: true, Data: t.TempDir(), Servers: 1}, node.StartStandalone)[0]
	for _, path := range []string{"/", "/api/tables", "/metrics", "/debug/pprof/", "/healthz"} {
		for host, own := range map[string]bool{n.HTTPAddress(): true, "localhost:8000": true, "other.example": false} {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+n.HTTPAddress()+path, nil)
			must(t, err)
			request.Host, request.Close = host, true
			answer, err := http.DefaultClient.Do(request)
			must(t, err)
			must(t, answer.Body.Close())
			if (answer.StatusCode == http.StatusOK) != (own || path == "/healthz") {
				t.Errorf("%s for %s: %s", path, host, answer.Status)
			}
		}
	}
}
