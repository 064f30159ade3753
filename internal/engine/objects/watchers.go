package objects

import (
	"bytes"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/wire"
)

const (
	// A query outlives its last poll by this long, so that the watchers who come back need no new run.
	linger = time.Second
	// Of a longer response only the hash is kept.
	maxKeptBytes = 4 << 10
)

// watches holds the polls that wait on a region's objects. The zero value is ready.
type watches struct {
	mu    sync.Mutex // guards all that the map leads to, and is never held while anything waits
	byKey map[string]*watchedObject
}

type watchedObject struct {
	key        string
	writes     uint64 // counts from 1
	waiters    int
	refreshing bool
	queries    map[queryID]*watchedQuery
}

type queryID struct {
	handler  *method.Handler
	argument string
	user     string // A query may answer each caller differently.
}

// A watchedQuery is what equal watches share.
type watchedQuery struct {
	queryID
	object  *watchedObject
	waiters map[*waiter]struct{}
	expiry  *time.Timer // nil until it has first been left alone

	runs uint64 // that have begun
	// wanted says that a waiter needs a run though nothing has been written, and again that one has lost a server.
	wanted, again bool
	// The last run saw at least the first asOf writes; 0 if it failed. Its response may not have been kept.
	asOf uint64
	hash []byte
	kept *wire.WatchResponse
}

// A waiter is one poll. It is answered at most once.
type waiter struct {
	query    *watchedQuery
	hash     []byte
	after    uint64 // so many runs had begun when it came
	answered chan answer
}

type answer struct {
	response *wire.WatchResponse
	err      error
}

// join returns a waiter, which must leave, and its object if the caller has to start a refresher for that.
func (ws *watches) join(h *method.Handler, user string, request *wire.WatchRequest) (*waiter, *watchedObject) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	q := ws.find(string(request.GetTarget().GetKey()), queryID{h, string(request.GetArgument()), user})
	w := &waiter{query: q, hash: request.GetHash(), after: q.runs, answered: make(chan answer, 1)}
	// A first poll gets a run of its own time, as a call would: a query may look at the clock.
	current := q.asOf == q.object.writes && len(w.hash) > 0
	q.waiters[w] = struct{}{}
	q.object.waiters++
	switch {
	case current && bytes.Equal(w.hash, q.hash):
		return w, nil
	case current && q.kept != nil:
		q.remove(w)
		w.answered <- answer{response: q.kept}
		return w, nil
	}
	q.wanted, q.again = q.wanted || current || len(w.hash) == 0, q.again || request.GetUnanswered()
	return w, q.object.claim()
}

func (ws *watches) find(key string, id queryID) *watchedQuery {
	if ws.byKey == nil {
		ws.byKey = map[string]*watchedObject{}
	}
	o := ws.byKey[key]
	if o == nil {
		o = &watchedObject{key: key, writes: 1, queries: map[queryID]*watchedQuery{}}
		ws.byKey[key] = o
	}
	q := o.queries[id]
	if q == nil {
		q = &watchedQuery{queryID: id, object: o, waiters: map[*waiter]struct{}{}}
		o.queries[id] = q
	}
	return q
}

// claim returns the object if it has waiters and no refresher. The caller then starts one.
func (o *watchedObject) claim() *watchedObject {
	if o.refreshing || o.waiters == 0 {
		return nil
	}
	o.refreshing = true
	return o
}

func (q *watchedQuery) remove(w *waiter) {
	if _, waiting := q.waiters[w]; waiting {
		delete(q.waiters, w)
		q.object.waiters--
	}
}

func (ws *watches) leave(w *waiter) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	q := w.query
	q.remove(w)
	switch {
	case len(q.waiters) > 0:
	case q.expiry == nil:
		q.expiry = time.AfterFunc(linger, func() { ws.expire(q) })
	default:
		q.expiry.Reset(linger)
	}
}

func (ws *watches) expire(q *watchedQuery) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	o := q.object
	if len(q.waiters) > 0 || o.queries[q.queryID] != q {
		return
	}
	delete(o.queries, q.queryID)
	if len(o.queries) == 0 {
		delete(ws.byKey, o.key)
	}
}

// count notes a write, and returns its object if the caller has to start a refresher for that.
func (ws *watches) count(key string) *watchedObject {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	o := ws.byKey[key]
	if o == nil {
		return nil
	}
	o.writes++
	return o.claim()
}

// due returns the queries that have to run, and the writes so far. If there is none, the refresher has ended.
func (ws *watches) due(o *watchedObject) (due []*watchedQuery, writes uint64) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, q := range o.queries {
		if len(q.waiters) > 0 && (q.wanted || q.asOf != o.writes) {
			q.runs++
			q.wanted = false
			due = append(due, q)
		}
	}
	o.refreshing = len(due) > 0
	return due, o.writes
}

// begin reports whether the run that is about to begin may repeat one that ended a process.
func (ws *watches) begin(q *watchedQuery) (again bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	again, q.again = q.again, false
	return again
}

// finish gives the outcome of a run to those for whom it is news, and returns how many they are.
func (ws *watches) finish(q *watchedQuery, asOf uint64, a answer) int {
	told := ws.record(q, asOf, a)
	for _, w := range told {
		w.answered <- a
	}
	return len(told)
}

func (ws *watches) record(q *watchedQuery, asOf uint64, a answer) (told []*waiter) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	failed := a.err != nil || method.EndsWatch(a.response.GetResponse())
	q.asOf, q.hash, q.kept = asOf, a.response.GetHash(), nil
	if failed {
		q.asOf = 0
	} else if proto.Size(a.response) <= maxKeptBytes {
		q.kept = a.response
	}
	for w := range q.waiters {
		// One who came after the run began may know of a later write, and then waits for the next run.
		late := w.after == q.runs && (asOf != q.object.writes || len(w.hash) == 0)
		if !late && (failed || !bytes.Equal(w.hash, q.hash)) {
			q.remove(w)
			told = append(told, w)
		}
	}
	return told
}
