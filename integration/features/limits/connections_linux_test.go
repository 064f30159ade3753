package limits

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
)

func TestMoreConnectionsThanDescriptorsWaitAndTheStoreStaysInReach(t *testing.T) {
	web := fixture.FreeAddress(t)
	s := startServer(t, memoryCap(serverMiB)+" && ulimit -n 128", "--http="+web)
	var idle []net.Conn
	for _, address := range []string{s.address, web} {
		for range 120 { // The smallest backlog of any Linux is 128.
			conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
			must(t, err)
			idle = append(idle, conn)
		}
	}
	s.awaitLog(t, "kind=gRPC limit=64")
	s.awaitLog(t, "kind=HTTP limit=16")
	s.put(t, "meanwhile")
	must(t, errOf(s.Admin().Checkpoint(t.Context(), "t")))

	for _, conn := range idle {
		must(t, conn.Close())
	}
	late, err := client.Dial(t.Context(), s.address, client.WithTimeout(harness.Patience))
	must(t, err)
	defer late.Close()
	must(t, errOf(late.Table("t").Get(t.Context(), "meanwhile")))
	for padding, want := range map[int]int{1: http.StatusOK, 32 << 10: http.StatusRequestHeaderFieldsTooLarge} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+web+"/healthz", nil)
		must(t, err)
		request.Header.Set("Padding", strings.Repeat("h", padding))
		reply, err := http.DefaultClient.Do(request)
		must(t, err)
		_, _ = io.Copy(io.Discard, reply.Body)
		if must(t, reply.Body.Close()); reply.StatusCode != want {
			t.Errorf("a header of %d bytes gets %s, want %d", padding, reply.Status, want)
		}
	}
	if log := s.logged(t); strings.Contains(log, "too many open files") {
		t.Error("the server ran out of descriptors")
	}
}
