package s3

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
)

// A pool is the connections to the store. When one gives no reply, the idle ones have most likely gone
// silent with it, as after a NAT has failed over. So it starts afresh, and leaves those to time out.
type pool struct {
	client atomic.Pointer[awshttp.BuildableClient]
}

func (p *pool) Do(request *http.Request) (*http.Response, error) {
	client := p.client.Load()
	ctx, cancel := context.WithCancelCause(request.Context())
	response, err := client.Do(request.WithContext(ctx))
	if err != nil {
		if cancel(nil); os.IsTimeout(err) && request.Context().Err() == nil {
			p.client.CompareAndSwap(client, client.WithTransportOptions())
		}
		return response, err
	}
	response.Body = &watchedBody{response.Body, time.AfterFunc(replyTimeout, func() { cancel(errStalled) }), cancel}
	return response, nil
}

var errStalled = errors.New("the reply has stalled")

// A watchedBody ends its request if no bytes come. The SDK's own read timeout would also end an upload that takes as long.
type watchedBody struct {
	io.ReadCloser
	stalled *time.Timer
	cancel  context.CancelCauseFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.stalled.Reset(replyTimeout)
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	b.stalled.Stop()
	return b.ReadCloser.Close()
}
