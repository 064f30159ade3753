package access

import (
	"context"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/recent"
	"github.com/rootmeta/rootmeta/internal/catalog"
	stored "github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestAStoredErrorTellsNothingOutsideTheGrants(t *testing.T) {
	subjects := map[string]catalog.Subject{
		"mine":   {Binding: "1", Table: "mine", TableUID: "obj-1"},
		"theirs": {Binding: "2", Table: "theirs", TableUID: "obj-2"},
		"late":   {Binding: "3", Table: "theirs", TableUID: "obj-2", Keys: region.Range{Start: "m"}},
		"plain":  {Binding: "4", Table: "plain", TableUID: "4"},
	}
	gate := &Gate{subjects: recent.New(rightsPolicy(maxSubjects), func(_ context.Context, scope string) (catalog.Subject, error) {
		return subjects[scope], nil
	})}
	defer gate.subjects.Close()
	grant := func(scope string) []catalog.Grant {
		return []catalog.Grant{{Right: catalog.Read, Scope: scope, Binding: subjects[scope].Binding}}
	}
	reader := &account{grants: map[string][]catalog.Grant{"mine": grant("mine"), "plain": grant("plain"), "late": grant("late"), "theirs": grant("late")}}
	damaged := func(table string) string {
		return "region " + region.Region{Table: table, Range: region.Range{Start: "kim"}, ID: 7}.Name() + ": a file is missing"
	}
	for _, test := range []struct {
		user                   *account
		table, to, key, reason string
		want                   string
	}{
		{reader, "mine", "mine", "z", damaged("mine"), damaged("mine")},
		{reader, "mine", "mine", "z", damaged(region.MetaTable), withheld},
		{reader, "mine", "late", "z", "closed", "closed"},
		{reader, "mine", "late", "z", damaged("theirs"), withheld},
		{reader, "mine", "theirs", "z", damaged("theirs"), withheld},
		{reader, "mine", "theirs", "a", "closed", receiverWithheld},
		{reader, "mine", "absent", "a", "there is no table absent", receiverWithheld},
		{reader, "plain", "theirs", "a", "a user's own bytes", "a user's own bytes"},
		{&account{everywhere: catalog.Read}, "mine", "theirs", "a", damaged("theirs"), damaged("theirs")},
	} {
		const due = 12
		sent := &wire.Message{Table: test.to, Key: []byte(test.key), Method: "add", Argument: []byte("1"), Error: test.reason}
		encoded, _ := proto.Marshal(sent)
		row := &wire.Row{
			Key:     []byte(objectrow.Key("a", objectrow.Outbox, objectrow.Numbered(objectrow.Address(test.to, test.key), 1))),
			Columns: []*wire.Column{{Name: objectrow.Column, Value: []byte(objectrow.Timed(due, string(encoded)))}},
		}
		request := &wire.ScanRequest{Target: &wire.Target{Table: test.table}, Show: wire.ScanRequest_SHOW_STORED}
		page, err := scan(&call{ctx: t.Context(), gate: gate, user: test.user}, request, func(*wire.ScanRequest) (*wire.ScanResponse, error) {
			return &wire.ScanResponse{Rows: []*wire.Row{row}}, nil
		})
		if err != nil {
			t.Fatal(err)
		}
		got, err := stored.DecodeRow(page.GetRows()[0])
		if sent.Error = test.want; err != nil || got.Due != due || !proto.Equal(got.Message, sent) {
			t.Errorf("%q, for %s of %s, became %v, %v", test.reason, test.key, test.to, got, err)
		}
	}
}
