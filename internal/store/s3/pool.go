package s3

import (
	"net/http"
	"os"
	"sync/atomic"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
)

// A pool is the connections to the store. When one gives no reply, the idle ones have most likely gone
// silent with it, as after a NAT has failed over. So it starts afresh, and leaves those to time out.
type pool struct {
	client atomic.Pointer[awshttp.BuildableClient]
}

func (p *pool) Do(request *http.Request) (*http.Response, error) {
	client := p.client.Load()
	response, err := client.Do(request)
	if os.IsTimeout(err) && request.Context().Err() == nil {
		p.client.CompareAndSwap(client, client.WithTransportOptions())
	}
	return response, err
}
