package ui

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rootmeta/rootmeta/internal/app/gateway"
	"github.com/rootmeta/rootmeta/internal/wire"
)

func TestMethodsAreSummedOverServersOfAnyAge(t *testing.T) {
	const second = int64(time.Second)
	got := sumMethods([]*wire.ServerInfo{
		{Server: "old:1", Methods: []*wire.MethodLoad{
			{Table: "room", Method: "say", SpanNanos: 60 * second, Runs: 120, Errors: 1, Nanos: 6 * second, LongestNanos: 3 * second},
		}},
		{Server: "new:1", Methods: []*wire.MethodLoad{
			{Table: "room", Method: "join", SpanNanos: 2 * second},
			{Table: "room", Method: "say", SpanNanos: 2 * second, Runs: 10, Errors: 2, Nanos: 2 * second, LongestNanos: second},
		}},
		{Server: "gone:1", State: gateway.StateDead},
	})
	want := methodList{Silent: []string{"gone:1"}, Methods: []methodLoad{
		{Table: "room", Method: "join"},
		{Table: "room", Method: "say", Rate: 7, Runs: 130, Errors: 3, Seconds: 8, LongestSeconds: 3},
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
