// Chat keeps rooms with their members and history. Each user has a count of unread lines, which the rooms keep by messages.
//
//	go run . standalone
//	rootmeta call room lobby join '"ann"'
//	rootmeta call room lobby join '"bob"'
//	rootmeta call room lobby post '{"from": "ann", "text": "hello"}'
//	rootmeta call user bob unread
//	rootmeta call room lobby history 0
//	rootmeta call room lobby read '{"user": "bob", "up_to": 1}'
//
// Its page watches a room, and its user's counts. Run these, and open http://localhost:8000 in two tabs:
//
//	go run . standalone --api 127.0.0.1:7602 --api-origin http://localhost:8000
//	python3 -m http.server --bind 127.0.0.1 --directory page 8000
package main

import (
	"context"
	"fmt"
	"maps"

	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/server"
)

// A post sends a message to each member, and a page of history is one reply. These keep both within a call's limits.
const maxMembers, maxNameBytes, maxTextBytes, pageLines = 1000, 64, 1024, 100

// A Line is what someone has said. Its room gives it the number.
type Line struct {
	Number int64  `json:"number,omitempty"`
	From   string `json:"from"`
	Text   string `json:"text"`
}

// A Bookmark is the last line that a user has read.
type Bookmark struct {
	User string `json:"user"`
	UpTo int64  `json:"up_to"`
}

// A Count is how many lines of a room a user has not read.
type Count struct {
	Room  string `json:"room"`
	Lines int64  `json:"lines"`
}

// A Scene is what the page shows of a room.
type Scene struct {
	Members []string `json:"members"`
	Lines   []Line   `json:"lines"`
}

var (
	Join    = object.NewMethod[string, struct{}]("room", "join")
	Leave   = object.NewMethod[string, struct{}]("room", "leave")
	Post    = object.NewMethod[Line, int64]("room", "post")
	Read    = object.NewMethod[Bookmark, struct{}]("room", "read")
	Members = object.NewQuery[struct{}, []string]("room", "members")
	History = object.NewQuery[int64, []Line]("room", "history") // the lines after a number
	Latest  = object.NewQuery[struct{}, Scene]("room", "latest")
	Notify  = object.NewMethod[Count, struct{}]("user", "notify")
	Unread  = object.NewQuery[struct{}, map[string]int64]("user", "unread")

	ErrLength    = &object.Error{Code: "bad_length", Message: "a name has 1 to 64 bytes, and a text 1 to 1,024"}
	ErrFull      = &object.Error{Code: "full", Message: "the room is full"}
	ErrNotMember = &object.Error{Code: "not_member", Message: "that user is not in the room"}
)

// bookmarks has an entry for each member.
func bookmarks(o *object.Object) object.Entries[int64] { return object.Map[int64](o, "member/") }
func lines(o *object.Object) object.Entries[Line]      { return object.Map[Line](o, "line/") }
func last(o *object.Object) object.Entry[int64]        { return object.Value[int64](o, "last") }
func padded(number int64) string                       { return fmt.Sprintf("%020d", number) }

func join(ctx context.Context, o *object.Object, user string) (struct{}, error) {
	all, err := members(ctx, o, struct{}{})
	switch _, member := bookmarks(o).At(user).Lookup(); {
	case user == "" || len(user) > maxNameBytes:
		return struct{}{}, ErrLength
	case member:
	case len(all) >= maxMembers:
		return struct{}{}, ErrFull
	default:
		bookmarks(o).At(user).Set(last(o).Get())
	}
	return struct{}{}, err
}

func leave(_ context.Context, o *object.Object, user string) (struct{}, error) {
	bookmarks(o).At(user).Delete()
	Notify.Send(o, user, Count{Room: o.Key()})
	return struct{}{}, nil
}

func post(_ context.Context, o *object.Object, line Line) (int64, error) {
	if _, member := bookmarks(o).At(line.From).Lookup(); !member {
		return 0, ErrNotMember
	} else if line.Text == "" || len(line.Text) > maxTextBytes {
		return 0, ErrLength
	}
	line.Number = last(o).Get() + 1
	last(o).Set(line.Number)
	lines(o).At(padded(line.Number)).Set(line)
	bookmarks(o).At(line.From).Set(line.Number) // Whoever speaks has caught up.
	for user, upTo := range bookmarks(o).Ascend(region.Range{}) {
		Notify.Send(o, user, Count{Room: o.Key(), Lines: line.Number - upTo})
	}
	return line.Number, nil
}

func read(_ context.Context, o *object.Object, b Bookmark) (struct{}, error) {
	upTo, member := bookmarks(o).At(b.User).Lookup()
	if !member {
		return struct{}{}, ErrNotMember
	}
	upTo = min(max(upTo, b.UpTo), last(o).Get())
	bookmarks(o).At(b.User).Set(upTo)
	Notify.Send(o, b.User, Count{Room: o.Key(), Lines: last(o).Get() - upTo})
	return struct{}{}, nil
}

func members(_ context.Context, o *object.Object, _ struct{}) ([]string, error) {
	users := []string{}
	for user := range bookmarks(o).Ascend(region.Range{}) {
		users = append(users, user)
	}
	return users, nil
}

func history(_ context.Context, o *object.Object, after int64) ([]Line, error) {
	page := []Line{}
	for _, line := range lines(o).Ascend(region.Range{Start: padded(after) + "\x00"}) {
		if page = append(page, line); len(page) == pageLines {
			break
		}
	}
	return page, nil
}

func latest(ctx context.Context, o *object.Object, _ struct{}) (s Scene, err error) {
	if s.Members, err = members(ctx, o, struct{}{}); err == nil {
		s.Lines, err = history(ctx, o, max(0, last(o).Get()-pageLines))
	}
	return s, err
}

// notify can just overwrite the count, since a room's messages to a user arrive in order.
func notify(_ context.Context, o *object.Object, c Count) (struct{}, error) {
	if count := object.Map[int64](o, "unread/").At(c.Room); c.Lines == 0 {
		count.Delete()
	} else {
		count.Set(c.Lines)
	}
	return struct{}{}, nil
}

func unread(_ context.Context, o *object.Object, _ struct{}) (map[string]int64, error) {
	return maps.Collect(object.Map[int64](o, "unread/").Ascend(region.Range{})), nil
}

var handlers = []object.Handler{
	Join.Handle(join), Leave.Handle(leave), Post.Handle(post), Read.Handle(read), Members.Handle(members),
	History.Handle(history), Latest.Handle(latest), Notify.Handle(notify), Unread.Handle(unread),
}

func main() { server.Main(handlers...) }
