package session

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// pollPatience is more than a server lets a poll wait.
const pollPatience = 5 * time.Minute

// Watch yields a query's response, and again whenever that has changed. Until the first it gives up as a call does.
// After that it outlasts any outage. An error is the last thing that it yields.
func (t *Table) Watch(ctx context.Context, key, name string, argument []byte) iter.Seq2[*wire.CallResponse, error] {
	return func(yield func(*wire.CallResponse, error) bool) {
		for hash, uid := []byte(nil), ""; ; {
			news, err := t.poll(ctx, key, &wire.WatchRequest{Method: name, Argument: argument, Hash: hash}, &uid)
			switch response := news.GetResponse(); {
			case err != nil:
				yield(nil, err)
				return
			case response.GetError() != nil && !response.GetOwn():
				yield(nil, rpc.Error(response.GetError()))
				return
			case response != nil:
				hash = news.GetHash()
				if !yield(response, nil) {
					return
				}
			}
		}
	}
}

// Poll has the owner of key answer one poll. The client's timeout bounds it only if it has no hash.
func (t *Table) Poll(ctx context.Context, key string, request *wire.WatchRequest) (*wire.WatchResponse, error) {
	return t.poll(ctx, key, request, new(string))
}

// poll notes the uid of the table that answers, and asks no other once it has one.
func (t *Table) poll(ctx context.Context, key string, request *wire.WatchRequest, uid *string) (news *wire.WatchResponse, err error) {
	if err := t.Check(key); err != nil {
		return nil, err
	}
	first, began := len(request.GetHash()) == 0, time.Now()
	attempt := func(brief context.Context, s Scope) error {
		r, err := s.LocateRow(brief, key)
		if err != nil {
			return err
		}
		if *uid != "" && *uid != r.UID {
			return errWatchedIsGone(t.Name)
		}
		patience := pollPatience
		if timeout := t.Session.timeout; first && timeout > 0 {
			patience = min(patience, timeout-time.Since(began))
		}
		long, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		defer t.Session.polls.add(s.Routes, r, cancel)()
		waitsInView := !first && s.UID != ""
		if waitsInView {
			go t.followView(long, s, cancel)
		}
		request.Target = rpc.Target(r, key)
		news, err = wire.NewWatchesClient(t.Session.Conn(r.Server)).Poll(long, request)
		request.Unanswered = request.GetUnanswered() || MayHaveWritten(err)
		if waitsInView {
			if err := t.checkView(ctx, s); err != nil {
				return err
			}
		}
		if err == nil {
			*uid = r.UID
		}
		if err = rpc.Repeatable(err); !Transient(err) {
			return err
		}
		if !errors.Is(ctx.Err(), context.Canceled) {
			s.Routes.Failed(r, err)
		}
		return AtServer(r, err)
	}
	for {
		err = t.Attempt(ctx, "watch an object of ", attempt)
		if first || !Transient(err) || wait.Sleep(ctx, ShortestPause) != nil {
			return news, err
		}
	}
}

// followView abandons a poll whose view has gone. The poll's server cannot, as it knows only the base's name.
func (t *Table) followView(ctx context.Context, s Scope, abandon context.CancelFunc) {
	for wait.Sleep(ctx, LongPollCheckEvery) == nil {
		if err := t.checkView(ctx, s); err != nil && !Transient(err) {
			abandon()
		}
	}
}

// checkView returns nil if the name still stands for the view s.
func (t *Table) checkView(ctx context.Context, s Scope) error {
	now, err := t.describe(ctx, time.Time{})
	if err == nil && now != s {
		return errWatchedIsGone(t.Name)
	}
	return err
}

func errWatchedIsGone(name string) error {
	return region.Errorf(region.ErrNoTable, "%s was dropped while it was being watched; another has its name now", name)
}
