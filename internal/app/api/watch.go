package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/rootmeta/rootmeta/internal/app/show"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// A comment this often keeps proxies from closing a quiet stream, and finds a reader who has gone.
	keepAliveEvery = 15 * time.Second
	// A reader who does not take an event in this long is dropped.
	stalledAfter = 10 * time.Second
	// lastWords is how long the end of a stream may take to send.
	lastWords = 100 * time.Millisecond
)

// watch answers as any operation does until it has the first reply, and with a stream of events from then on.
func (a *api) watch(w http.ResponseWriter, r *http.Request) {
	s := &stream{relay: a.relay, w: w, control: http.NewResponseController(w)}
	var asCaller context.Context
	err := a.check(w, r, []string{"table", "key", "method", "argument"}, func(ctx context.Context, parsed *request) (err error) {
		asCaller, s.key = ctx, parsed.shownKey() //nolint:fatcontext // It is set once: the stream outlasts the check.
		s.request, err = parsed.watchRequest()
		return err
	})
	if err == nil {
		err = a.streams.Take(1)
	}
	if err != nil {
		writeError(w, err)
		return
	}
	defer a.streams.Give(1)
	ctx, cancel := untilDrain(asCaller)
	defer cancel()
	for s.relayOne(ctx) && r.Method != http.MethodHead {
	}
	if s.begun {
		_ = s.control.SetWriteDeadline(time.Now().Add(lastWords)) // The caller has gone.
	}
}

func (r *request) watchRequest() (*wire.WatchRequest, error) {
	argument := []byte(r.query.Get("argument"))
	if len(argument) > 0 && (!utf8.Valid(argument) || !json.Valid(argument)) {
		return nil, invalid("the argument is not JSON in UTF-8: %.48q", argument)
	}
	request := &wire.WatchRequest{Target: &wire.Target{Table: r.table, Key: r.key()}, Method: r.query.Get("method"), Argument: argument}
	return request, method.CheckWatch(r.query.Get("key"), request)
}

// A stream is one watch as server-sent events. It polls only once it has sent the last event, so it queues nothing.
type stream struct {
	relay   wire.WatchRelayClient
	request *wire.WatchRequest
	key     shownKey
	w       http.ResponseWriter
	control *http.ResponseController
	begun   bool
}

// relayOne sends what one poll comes to, and reports whether the stream goes on.
func (s *stream) relayOne(ctx context.Context) bool {
	ctx, cancel := context.WithCancel(ctx) // The reply counts against the API's memory until then.
	defer cancel()
	news, err := s.poll(ctx)
	response := news.GetResponse()
	switch {
	case ctx.Err() != nil:
		if !s.begun {
			writeError(s.w, region.Errorf(region.ErrUnavailable, "the node is stopping"))
		}
		return false
	case errors.Is(err, errStalled):
		return false
	case s.begun && session.Transient(err):
		return wait.Sleep(ctx, session.LongestPause) == nil
	case err == nil && response == nil:
		return true
	case method.EndsWatch(response):
		err = rpc.Error(response.GetError())
	}
	if err != nil {
		if s.begun {
			sendEvent(ctx, s, show.ErrorOf(err))
		} else {
			writeError(s.w, err)
		}
		return false
	}
	s.request.Hash = news.GetHash()
	reply, err := method.Result(response)
	if err != nil {
		return sendEvent(ctx, s, show.ErrorOf(err))
	}
	return sendEvent(ctx, s, called{s.key, reply})
}

var errStalled = errors.New("the reader takes nothing")

// poll sends keep-alives while it waits.
func (s *stream) poll(ctx context.Context) (*wire.WatchResponse, error) {
	var news *wire.WatchResponse
	done := make(chan error, 1)
	go func() {
		var err error
		news, err = s.relay.Poll(ctx, s.request)
		done <- rpc.Repeatable(err)
	}()
	quiet := time.NewTicker(keepAliveEvery)
	defer quiet.Stop()
	for {
		select {
		case err := <-done:
			return news, err
		case <-quiet.C:
			if s.begun && !s.send(ctx, []byte(":\n\n")) {
				return nil, errStalled
			}
		}
	}
}

// sendEvent relies on JSON that has been encoded having no line break.
func sendEvent[T any](ctx context.Context, s *stream, data T) bool {
	encoded, err := json.Marshal(data)
	return err == nil && s.send(ctx, []byte("data: "), encoded, []byte("\n\n"))
}

// send reports whether the reader has taken the parts. The end of ctx cuts it short.
func (s *stream) send(ctx context.Context, parts ...[]byte) bool {
	if !s.begun {
		s.begun = true
		setHeaders(s.w, "text/event-stream")
		s.w.Header().Set("X-Accel-Buffering", "no") // Otherwise nginx holds events back.
	}
	// A deadline cannot be set on a connection that has closed, and the writes then fail too.
	_ = s.control.SetWriteDeadline(time.Now().Add(stalledAfter))
	cut := make(chan struct{})
	spare := context.AfterFunc(ctx, func() {
		defer close(cut)
		_ = s.control.SetWriteDeadline(time.Now().Add(lastWords))
	})
	for _, part := range parts {
		_, _ = s.w.Write(part) // Flush fails if this has.
	}
	err := s.control.Flush()
	if !spare() {
		<-cut
		return false
	}
	return err == nil && s.control.SetWriteDeadline(time.Time{}) == nil
}
