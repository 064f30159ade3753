package method

import (
	"errors"
	"maps"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func FuzzAMendIsRefusedOrWritesJustItsObject(f *testing.F) {
	entry := func(key string) *wire.MendRequest_Entry {
		return &wire.MendRequest_Entry{Entry: []byte(key), Value: []byte("1")}
	}
	for _, request := range []*wire.MendRequest{
		{},
		{Action: &wire.MendRequest_Set{Set: entry(string(make([]byte, MaxEntryKeyBytes+1)))}},
		{Action: &wire.MendRequest_Delete{Delete: entry("a")}},
		{Action: &wire.MendRequest_Clear{Clear: &wire.MendRequest_Whole{}}},
		{Action: &wire.MendRequest_Revert{Revert: &wire.MendRequest_Saved{Entries: []*wire.MendRequest_Entry{entry(""), entry("a"), entry("c")}}}},
		{Action: &wire.MendRequest_Revert{Revert: &wire.MendRequest_Saved{Entries: []*wire.MendRequest_Entry{entry("c"), entry("a")}}}},
	} {
		data, _ := proto.Marshal(request)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var request wire.MendRequest
		if proto.Unmarshal(data, &request) != nil {
			return
		}
		base := &Overlay{Base: noRowsAtAll{}}
		for _, key := range []string{"a", "b"} {
			base.Writes.Set(objectrow.Key("k", objectrow.Entry, key), Write{Value: "1"})
		}
		txn := NewTxn("k", time.Now(), 1, base)
		if err := txn.Mend(&request); errors.Is(err, region.ErrInvalid) || errors.Is(err, region.ErrNoRow) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		txn.Rows().Writes.Scan(func(row string, _ Write) bool {
			if key, _, _ := objectrow.Split(row); key != "k" || len(row) > region.MaxKeyBytes {
				t.Errorf("it has written %q", row)
			}
			return true
		})
		want := map[string]string{}
		for _, e := range request.GetRevert().GetEntries() {
			want[string(e.GetEntry())] = string(e.GetValue())
		}
		if got := maps.Collect(txn.Range(region.Range{}, false)); request.GetRevert() != nil && !maps.Equal(got, want) {
			t.Errorf("the entries are %q, want %q", got, want)
		}
	})
}

type noRowsAtAll struct{}

func (noRowsAtAll) Get(string) (string, bool, error)                         { return "", false, nil }
func (noRowsAtAll) Scan(region.Range, bool, func(string, string) bool) error { return nil }
