// Command restate is the benchmarks' counter and account, as virtual objects of Restate. It prints
// "ready HOST:PORT", where Restate's server is to call it.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"

	restate "github.com/restatedev/sdk-go"
	"github.com/restatedev/sdk-go/server"
)

// Counter is the service of plain calls.
type Counter struct{}

// Add returns the new total.
func (Counter) Add(ctx restate.ObjectContext, n int64) (int64, error) {
	total, err := restate.Get[int64](ctx, "count")
	if err != nil {
		return 0, err
	}
	restate.Set(ctx, "count", total+n)
	return total + n, nil
}

func main() {
	handler, err := server.NewRestate().WithLogger(slog.DiscardHandler, true).Bind(restate.Reflect(Counter{})).Bind(restate.Reflect(Account{})).Handler()
	if err != nil {
		log.Fatal(err)
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/", handler)
	mux.HandleFunc("/tally", serveTally)
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	fmt.Println("ready", listener.Addr())
	log.Fatal((&http.Server{Handler: mux, Protocols: &protocols}).Serve(listener))
}
