package api

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
)

// lastOrders is how long a server that is stopping still takes requests on the connections that it has.
const lastOrders = 250 * time.Millisecond

// Drainable prepares a server that has yet to serve on listener. The function that it returns stops the server,
// and lets its requests finish for as long as ctx allows. Serve then returns the listener's error.
//
// [http.Server.Shutdown] alone hangs up on a request that is just arriving, whose caller cannot know that
// nothing was done. So the busy connections are first told to close, each in an answer.
func Drainable(server *http.Server, listener net.Listener) (drain func(context.Context)) {
	var draining atomic.Bool
	handler := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if draining.Load() && r.Header.Get("Upgrade") == "" {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
	return func(ctx context.Context) {
		draining.Store(true)
		_ = listener.Close() // It fails only if it is closed already.
		if wait.Sleep(ctx, lastOrders) != nil || server.Shutdown(ctx) != nil {
			_ = server.Close() // It only repeats what closing the listener said.
		}
	}
}
