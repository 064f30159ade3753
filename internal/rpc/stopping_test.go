package rpc

import (
	"errors"
	"fmt"
	"testing"

	"google.golang.org/grpc/status"

	"github.com/rootmeta/rootmeta/region"
)

func TestANodeThatHasClosedItsOwnClientIsUnavailable(t *testing.T) {
	sent := status.Convert(Portable(fmt.Errorf("describe: %w", ErrClosed))).Err()
	if err := Recover(sent); !errors.Is(err, region.ErrUnavailable) {
		t.Errorf("got %v (%s), want an error that is retried", err, KindName(err))
	}
}
