package server_test

import (
	"errors"
	"strings"
	"testing"

	"google.golang.org/grpc/encoding"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
)

// A foreignCodec knows only its program's messages, as vtprotobuf's does.
type foreignCodec struct{}

func (foreignCodec) Name() string                { return "proto" }
func (foreignCodec) Marshal(any) ([]byte, error) { return nil, errors.New("not my message") }
func (foreignCodec) Unmarshal([]byte, any) error { return errors.New("not my message") }

// gRPC allows this only at initialization, so it holds for every test of the package.
func init() { encoding.RegisterCodec(foreignCodec{}) }

func TestAProgramMayRegisterItsOwnCodec(t *testing.T) {
	table := startWithTable(t)
	for _, value := range []string{"small", strings.Repeat("large", 10_000)} {
		_, err := table.Put(t.Context(), "k", map[string]string{"v": value})
		storetest.Must(t, err)
		if row, err := table.Get(t.Context(), "k"); err != nil || row.Columns["v"] != value {
			t.Errorf("a row of %d bytes did not come back: %v", len(value), err)
		}
	}
}
