package main

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/object/objecttest"
)

func call[In, Out any](t *testing.T, fake *objecttest.Fake, m object.Method[In, Out], key string, argument In) Out {
	t.Helper()
	reply, err := m.Call(t.Context(), fake.Client(), key, argument)
	if err != nil {
		t.Fatal(err)
	}
	fake.Advance(50 * time.Millisecond)
	return reply
}

func TestUnreadCountsFollowTheRoomsThroughFaults(t *testing.T) {
	for seed := range uint64(10) {
		fake := objecttest.New(t, handlers...)
		fake.Disrupt(seed)
		for _, room := range []string{"lobby", "games"} {
			for _, user := range []string{"ann", "bob", "cat"} {
				call(t, fake, Join, room, user)
			}
			for _, text := range []string{"one", "two", "three"} {
				call(t, fake, Post, room, Line{From: "ann", Text: text})
			}
		}
		call(t, fake, Read, "lobby", Bookmark{User: "bob", UpTo: 2})
		call(t, fake, Leave, "games", "cat")
		fake.Advance(time.Minute)
		for user, want := range map[string]map[string]int64{"ann": {}, "bob": {"lobby": 1, "games": 3}, "cat": {"lobby": 3}} {
			if got := call(t, fake, Unread, user, struct{}{}); !maps.Equal(got, want) {
				t.Errorf("seed %d: %s has %v unread", seed, user, got)
			}
		}
		if got := call(t, fake, History, "lobby", 2); !slices.Equal(got, []Line{{Number: 3, From: "ann", Text: "three"}}) {
			t.Errorf("the history is %v", got)
		}
		if _, err := Post.Call(t.Context(), fake.Client(), "games", Line{From: "cat", Text: "hi"}); !errors.Is(err, ErrNotMember) {
			t.Errorf("one who has left posts: %v", err)
		}
	}
}
