package cli

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/app/node"
)

// handOverPatience bounds how long a server that was told to stop spends handing its regions over.
const handOverPatience = time.Minute

// serve says that n is ready, and shuts it down when ctx ends or it fails.
func serve(ctx context.Context, p *program, s *server, n *node.Node) error {
	log := s.config.Logger
	failure := attend(ctx, p, s, n)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), handOverPatience)
	defer cancel()
	// Whatever was acknowledged is in the store, so an untidy stop is worth a line and no more.
	if err := n.Shutdown(ctx); err != nil && !errors.Is(err, failure) {
		log.Warn("the stop was not clean", "error", err)
	}
	return failure
}

// attend returns when n should stop, with the reason if that is a failure.
func attend(ctx context.Context, p *program, s *server, n *node.Node) error {
	log := s.config.Logger
	var background sync.WaitGroup
	defer background.Wait()
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	background.Go(func() {
		select {
		case <-n.Done():
			cancel()
		case <-running.Done():
		}
	})
	if s.migratesFirst {
		if err := migrateAtStart(running, n.Client(), s.migrations, log); running.Err() != nil {
			return n.Err()
		} else if err != nil {
			return err
		}
	} else { // A migration needs region servers, which may be waiting for this master's ready line.
		background.Go(func() {
			if err := migrateAtStart(running, n.Client(), s.migrations, log); err != nil && running.Err() == nil {
				log.Error("--migrate failed; the master carries on", "error", err)
			}
		})
	}
	p.sayReady(n.Address(), log)
	if address := n.HTTPAddress(); address != "" {
		log.Info("serving the page, the metrics and the probes", "http", address)
	}
	if address := n.APIAddress(); address != "" {
		log.Info("serving the HTTP API", "api", address)
	}
	if <-running.Done(); ctx.Err() != nil {
		log.Info("stopping; a second signal ends the process at once")
	}
	return n.Err()
}

func (p *program) sayReady(address string, log *slog.Logger) {
	if _, err := p.Stdout.Write([]byte("ready " + address + "\n")); err != nil {
		log.Warn("cannot print the ready line", "error", err)
	}
}
