// Session keeps sessions that delete themselves when they have not been touched for a while.
//
//	go run . standalone
//	rootmeta call session s1 touch '{"ttl_ms": 60000}'
//	rootmeta call session s1 get
package main

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/server"
)

const longest = 365 * 24 * time.Hour

// A Lifetime says how long a session is to last from now.
type Lifetime struct {
	TTLMillis int64 `json:"ttl_ms"`
}

// A Session is what an object holds.
type Session struct {
	Began   time.Time `json:"began"`
	Expires time.Time `json:"expires"`
}

var (
	Touch = object.NewMethod[Lifetime, Session]("session", "touch")
	Get   = object.NewQuery[struct{}, Session]("session", "get")

	ErrNoSession = &object.Error{Code: "no_session", Message: "there is no such session", Kind: region.ErrNoRow}
	ErrLifetime  = &object.Error{Code: "bad_ttl", Message: "ttl_ms must be above zero, and at most a year"}
)

func touch(_ context.Context, o *object.Object, life Lifetime) (Session, error) {
	if life.TTLMillis <= 0 || life.TTLMillis > longest.Milliseconds() {
		return Session{}, ErrLifetime
	}
	stored := object.Value[Session](o, "session")
	s, found := stored.Lookup()
	if !found {
		s.Began = o.Now()
	}
	s.Expires = o.Now().Add(time.Duration(life.TTLMillis) * time.Millisecond)
	stored.Set(s)
	o.SetAlarm(s.Expires)
	return s, nil
}

func get(_ context.Context, o *object.Object, _ struct{}) (Session, error) {
	s, found := object.Value[Session](o, "session").Lookup()
	if !found {
		return s, ErrNoSession
	}
	return s, nil
}

func expire(_ context.Context, o *object.Object) error {
	o.Clear()
	return nil
}

var handlers = []object.Handler{Touch.Handle(touch), Get.Handle(get), object.OnAlarm("session", expire)}

func main() { server.Main(handlers...) }
