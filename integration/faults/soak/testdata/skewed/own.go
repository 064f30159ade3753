package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

type stateless struct{}

func (stateless) Open(context.Context, regionserver.Assignment) error { return nil }
func (stateless) Close(context.Context, regionserver.Release) error   { return nil }

// serveOwn joins the group "own", and answers GET /?key= with the epoch at which it serves that key of the table "own".
func serveOwn() {
	config, flags := regionserver.Config{Group: "own"}, pflag.NewFlagSet("own", pflag.ExitOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.StringVar(&config.Cluster, "zk", "", "")
	flags.StringVar(&config.Endpoint, "listen", "", "")
	flags.DurationVar(&config.SessionTimeout, "session-timeout", 0, "")
	address := flags.String("http", "", "")
	_ = flags.Parse(os.Args[2:]) // It exits.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	server, err := regionserver.Join(ctx, config, stateless{})
	for ; err != nil && ctx.Err() == nil; server, err = regionserver.Join(ctx, config, stateless{}) {
		log.Print(err)
		time.Sleep(100 * time.Millisecond)
	}
	if err != nil {
		return
	}
	go func() {
		log.Fatal(http.ListenAndServe(*address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var epoch uint64
			err := server.Serve(r.Context(), "own", r.FormValue("key"), func(_ context.Context, route region.Route) error {
				epoch = route.Epoch
				return nil
			})
			if err == nil {
				fmt.Fprint(w, epoch)
			}
		})))
	}()
	fmt.Println("ready", config.Endpoint)
	select {
	case <-server.Done():
		log.Fatal(server.Err())
	case <-ctx.Done():
		log.Print("stopping")
		_ = server.Shutdown(context.Background()) // With no master, its regions fail over.
	}
}
