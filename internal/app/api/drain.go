package api

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
)

// lastOrders is how long a server that is stopping still takes requests on the connections that it has.
const lastOrders = 250 * time.Millisecond

// drainingKey is for a context that ends when a request's server begins to stop.
type drainingKey struct{}

// untilDrain is for a request that would never finish by itself.
func untilDrain(request context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(request)
	draining, ok := request.Value(drainingKey{}).(context.Context)
	if !ok {
		return ctx, cancel
	}
	forget := context.AfterFunc(draining, cancel)
	return ctx, func() {
		forget()
		cancel()
	}
}

// Drainable prepares a server that has yet to serve on listener. The function that it returns stops the server,
// and lets its requests finish for as long as ctx allows. Serve then returns the listener's error.
//
// [http.Server.Shutdown] alone hangs up on a request that is just arriving, whose caller cannot know that
// nothing was done. So the busy connections are first told to close, each in an answer.
func Drainable(server *http.Server, listener net.Listener) (drain func(context.Context)) {
	draining, begin := context.WithCancel(context.Background())
	server.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, drainingKey{}, draining)
	}
	handler := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if draining.Err() != nil && r.Header.Get("Upgrade") == "" {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
	return func(ctx context.Context) {
		begin()
		_ = listener.Close() // It fails only if it is closed already.
		if wait.Sleep(ctx, lastOrders) != nil || server.Shutdown(ctx) != nil {
			_ = server.Close() // It only repeats what closing the listener said.
		}
	}
}
