package s3

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
)

func TestAfterOneSilentConnectionNoOtherOfThePoolIsTried(t *testing.T) {
	const idle = 8
	var old sync.Map // the connections that have gone silent, by their far ends
	var filling sync.WaitGroup
	var silent atomic.Bool
	filling.Add(idle)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if !silent.Load() {
			old.Store(r.RemoteAddr, true)
			filling.Done()
			filling.Wait()
		} else if _, found := old.Load(r.RemoteAddr); found {
			<-r.Context().Done()
		}
	}))
	defer server.Close()
	p := &pool{}
	p.client.Store(awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.ResponseHeaderTimeout = time.Second }))
	get := func() error {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
		response, err := p.Do(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	var calls errgroup.Group
	for range idle {
		calls.Go(get)
	}
	storetest.Must(t, calls.Wait())
	if silent.Store(true); get() == nil {
		t.Fatal("a silent connection has answered")
	}
	storetest.Must(t, get())
}
