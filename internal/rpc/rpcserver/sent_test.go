package rpcserver

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/wire"
)

func TestATrackedReplyIsSentWhenItsLastReferenceGoes(t *testing.T) {
	row, sent, codec := &wire.Row{Key: make([]byte, 40<<10), Version: 7}, 0, countingCodec{}
	data, err := codec.Marshal(Tracked{row, func() { sent++ }})
	if err != nil {
		t.Fatal(err)
	}
	data.Ref() // as a connection's queue does
	data.Free()
	got := &wire.Row{}
	if err := codec.Unmarshal(data, got); err != nil || !proto.Equal(got, row) || sent != 0 {
		t.Fatalf("while it is queued: sent %d times, version %d, %v", sent, got.GetVersion(), err)
	}
	if data.Free(); sent != 1 {
		t.Errorf("it was sent %d times", sent)
	}
}
