package contract

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

// From format 3 on, a fixture has a sender with one of each thing that can be pending, and a receiver that is closed.
const sender, receiver = "sender", "receiver"

var (
	post    = object.NewMethod[struct{}, struct{}](storm.Counters, "post")
	take    = object.NewMethod[string, struct{}](storm.Counters, "take")
	open    = object.NewMethod[struct{}, struct{}](storm.Counters, "open")
	taken   = object.NewQuery[struct{}, []string](storm.Counters, "taken")
	deliver = object.NewTask[string, struct{}](storm.Counters, "deliver")
)

func mailHandlers() []object.Handler {
	return []object.Handler{
		post.Handle(func(_ context.Context, o *object.Object, _ struct{}) (struct{}, error) {
			never := object.At(time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC))
			for _, letter := range []string{"welcome", "unwanted", "first", "second"} {
				take.Send(o, receiver, letter)
			}
			take.Send(o, receiver, "timer", never, object.Named("timer"))
			deliver.Start(o, "task", never, object.Named("task"))
			return struct{}{}, nil
		}),
		take.Handle(func(_ context.Context, o *object.Object, letter string) (struct{}, error) {
			if letter == "unwanted" {
				return struct{}{}, &object.Error{Code: "unwanted"}
			} else if letter != "welcome" && !object.Value[bool](o, "open").Get() {
				return struct{}{}, region.Errorf(region.ErrUnavailable, "it is closed")
			}
			letters := object.Value[[]string](o, "letters")
			letters.Set(append(letters.Get(), letter))
			return struct{}{}, nil
		}),
		open.Handle(func(_ context.Context, o *object.Object, _ struct{}) (struct{}, error) {
			object.Value[bool](o, "open").Set(true)
			o.Cancel("timer")
			o.Cancel("task")
			return struct{}{}, nil
		}),
		taken.Handle(func(_ context.Context, o *object.Object, _ struct{}) ([]string, error) {
			return object.Value[[]string](o, "letters").Get(), nil
		}),
		deliver.Handle(func(context.Context, object.Run, string) (struct{}, error) { return struct{}{}, nil }),
	}
}

// postMail returns once the first letter has been taken, the next has failed, and the other two are held up.
func postMail(t *testing.T, c cluster) {
	must(t, second(post.Call(t.Context(), c.Client, sender, struct{}{})))
	harness.Eventually(t, "the mail to be held up", func() bool {
		return slices.Equal(letters(t, c), []string{`"first"`, `"second"`, `"task"`, `"timer"`, `"unwanted"`}) && len(messages(t, c, failed)) == 1
	})
}

// releaseMail sees that the stored messages are delivered once and in order, and that the rest can be cancelled by name.
func releaseMail(t *testing.T, c cluster) {
	t.Helper()
	for _, key := range []string{receiver, sender} {
		must(t, second(open.Call(t.Context(), c.Client, key, struct{}{})))
	}
	harness.Eventually(t, "the mail to be delivered", func() bool { return slices.Equal(letters(t, c), []string{`"unwanted"`}) })
	got, err := taken.Call(t.Context(), c.Client, receiver, struct{}{})
	if want := []string{"welcome", "first", "second"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("the receiver has taken %q, %v; want %q", got, err, want)
	}
}

const every, failed = wire.ScanRequest_SHOW_MESSAGES, wire.ScanRequest_SHOW_FAILED_MESSAGES

func messages(t *testing.T, c cluster, show wire.ScanRequest_Show) (found []method.Posted) {
	t.Helper()
	for row, err := range c.Session().Table(storm.Counters).Scan(t.Context(), session.Scan{Show: show}) {
		must(t, err)
		p, err := method.DecodeRow(row)
		must(t, err)
		found = append(found, p)
	}
	return found
}

func letters(t *testing.T, c cluster) (arguments []string) {
	for _, p := range messages(t, c, every) {
		arguments = append(arguments, string(p.GetArgument()))
	}
	return slices.Sorted(slices.Values(arguments))
}

// messageLine leaves out what a retry changes.
func messageLine(p method.Posted) string {
	return fmt.Sprintf("message %s %+q to %s %+q %s(%s) task=%q name=%q since=%d",
		storm.Counters, p.Row, p.GetTable(), p.GetKey(), p.GetMethod(), p.GetArgument(), p.GetTaskId(), p.GetName(), p.GetSince())
}
