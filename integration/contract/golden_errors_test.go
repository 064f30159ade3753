package contract

import (
	"errors"
	"fmt"
	"go/types"
	"strings"
	"testing"

	"google.golang.org/grpc/status"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// errorRecord says how each kind of error looks in JSON, gRPC and HTTP, and lists the exit statuses.
func errorRecord(t *testing.T) (lines []string) {
	kinds := map[string]error{
		"ErrNoRow": region.ErrNoRow, "ErrNoTable": region.ErrNoTable, "ErrExists": region.ErrExists, "ErrConflict": region.ErrConflict,
		"ErrStaleRoute": region.ErrStaleRoute, "ErrUnavailable": region.ErrUnavailable, "ErrUnknownOutcome": region.ErrUnknownOutcome,
		"ErrInvalid": region.ErrInvalid, "ErrDenied": region.ErrDenied, "ErrDamaged": region.ErrDamaged,
		"any other error": errors.New("of no kind"),
	}
	for name, err := range kinds {
		lines = append(lines, fmt.Sprintf("%s: JSON %s, gRPC %s, HTTP %d", name, rpc.KindName(err), status.Code(rpc.Portable(err)), region.HTTPStatus(err)))
	}
	declared := readPackage(t, "region").Scope()
	for _, name := range declared.Names() {
		if _, ok := declared.Lookup(name).(*types.Var); ok && strings.HasPrefix(name, "Err") && kinds[name] == nil {
			t.Errorf("add region.%s to this test", name)
		}
	}
	declared = readPackage(t, "internal/app/cli").Scope()
	for _, name := range declared.Names() {
		if c, ok := declared.Lookup(name).(*types.Const); ok && strings.HasPrefix(name, "exit") {
			lines = append(lines, fmt.Sprintf("exit status %s: %s", c.Val(), strings.ToLower(name[len("exit"):])))
		}
	}
	return lines
}
