package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/region"
)

var errMoved = errors.New("it is silent, and its key has gone to another server")

// A silence counts the starts and ends of waiting for an owner. It is even during a wait, as it is at first.
type silence struct{ atomic.Uint64 }

// watchOwner gives up on an owner that is frozen, without a limit on one that is only slow. It lasts as long as ctx.
func (ro *router) watchOwner(ctx context.Context, key string, route region.Route, giveUp context.CancelCauseFunc) *silence {
	s := &silence{}
	timer := time.AfterFunc(checkEvery, func() {
		for moved, last := false, uint64(0); ; {
			switch now := s.Load(); {
			case now != last || now%2 == 1:
				moved, last = false, now
			case moved: // And an answer that was on its way has had time to come.
				giveUp(errMoved)
			case ro.replaced(ctx, route):
				moved = ro.follow(ctx, key, &route)
			}
			if wait.Sleep(ctx, checkEvery) != nil {
				return
			}
		}
	})
	context.AfterFunc(ctx, func() { timer.Stop() })
	return s
}

// follow reports whether key has left its server. After a split or a merge in place, it brings route up to date.
func (ro *router) follow(ctx context.Context, key string, route *region.Route) (moved bool) {
	ctx, cancel := context.WithTimeout(ctx, checkEvery)
	defer cancel()
	now, err := ro.beneath.Scope().Routes.Current(ctx, key)
	if err != nil || now.Epoch <= route.Epoch {
		return false
	}
	if now.Server != route.Server || now.Endpoint != route.Endpoint {
		return true
	}
	*route = now
	return false
}

type watchedRoute struct {
	start string
	epoch uint64
}

// replaced asks the index once in each period for all the quiet streams of a region.
func (ro *router) replaced(ctx context.Context, route region.Route) bool {
	id := watchedRoute{route.Start, route.Epoch}
	ask, asked := ro.checks.LoadOrStore(id, sync.OnceValue(func() bool {
		return session.Replaced(context.WithoutCancel(ctx), ro.beneath.Scope().Routes, route)
	}))
	if !asked {
		time.AfterFunc(checkEvery, func() { ro.checks.Delete(id) })
	}
	result, ok := ask.(func() bool)
	return ok && result()
}

// watch counts each read of an answer's body as a wait.
func (s *silence) watch(ctx context.Context, answer *http.Response) {
	s.Add(1)
	body := answerBody{answer.Body, sync.OnceValue(answer.Body.Close), s}
	conn, upgraded := answer.Body.(io.Writer)
	if upgraded || answer.ProtoMajor == 2 { // The transport does not heed ctx then, or not while the caller may send.
		context.AfterFunc(ctx, func() { _ = body.Close() })
	}
	if answer.Body = body; upgraded {
		answer.Body = upgradedBody{body, conn}
	}
}

type answerBody struct {
	io.Reader
	close   func() error
	silence *silence
}

func (b answerBody) Close() error { return b.close() }

func (b answerBody) Read(p []byte) (int, error) {
	b.silence.Add(1)
	defer b.silence.Add(1)
	return b.Reader.Read(p)
}

type upgradedBody struct {
	answerBody
	io.Writer
}

func (b upgradedBody) CloseWrite() error { return closeWrite(b.Writer) }
