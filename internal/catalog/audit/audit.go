// Package audit is the vocabulary of the audit trail: who a caller is, and what a call is called.
package audit

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// Secret stands for whoever holds the cluster's secret. It is no user's name.
	Secret = "(secret)"
	// Savepoint is an action that any reader may report.
	Savepoint = "savepoint create"

	maxTextBytes = 300
)

type userKey struct{}

// WithUser says whose call ctx belongs to.
func WithUser(ctx context.Context, user string) context.Context {
	return context.WithValue(ctx, userKey{}, user)
}

// User returns whose call ctx belongs to. In a cluster with no secret it is empty.
func User(ctx context.Context) string {
	user, _ := ctx.Value(userKey{}).(string)
	return user
}

// Outcome returns "ok", or the kind of an error.
func Outcome(err error) string {
	if err == nil {
		return "ok"
	}
	return rpc.KindName(err)
}

// commands has the methods whose commands are not just their names in lower case.
var commands = map[string]string{
	"CreateTable": "create", "DropTable": "drop", "CreateView": "view create", "DropView": "view drop",
	"CreateDatabase": "database create", "DropDatabase": "database drop",
	"CreateUser": "user create", "DropUser": "user drop", "RotateUser": "user rotate",
	"BeginRestore": "savepoint restore", "CommitRestore": "savepoint restore", "AbandonRestore": "savepoint restore", "RestoreView": "savepoint restore",
	"StageEntries": "migrate", "RepairRegion": "repair", "StageRows": "repair", "Cut": Savepoint,
	"Write": "put", "WriteRow": "put", "GetRow": "get", "ListRows": "scan", "ListRoutes": "routes", "List": "routes", "Lookup": "locate",
}

// Of describes a call of a gRPC method. It takes the request's short fields, and never a row's values or a token's hash.
func Of(method string, request proto.Message) *wire.AuditEvent {
	method = path.Base(method)
	e := &wire.AuditEvent{Action: cmp.Or(commands[method], strings.ToLower(method))}
	if r, ok := request.(interface{ GetLoad() bool }); ok && r.GetLoad() {
		e.Action = "load"
	}
	if r, ok := request.(*wire.MendRequest); ok {
		e.Action = cmp.Or(MendAction(r), e.GetAction())
	}
	if request != nil {
		describe(e, request.ProtoReflect())
	}
	e.Subject, e.Detail = Clip(e.GetSubject()), Clip(strings.TrimSpace(e.GetDetail()))
	return e
}

func describe(e *wire.AuditEvent, m protoreflect.Message) {
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		switch name, value := string(field.Name()), m.Get(field); {
		case !m.Has(field) || field.IsList() || field.IsMap() ||
			slices.Contains([]string{"request_id", "token_hash", "seal", "restore", "load", "argument", "idempotency_key", "value"}, name):
		case field.Message() != nil:
			describe(e, value.Message())
		case e.GetSubject() == "" && slices.Contains([]string{"table", "name", "view", "user"}, name):
			e.Subject = region.Escape(Clip(value.String()))
		case field.Kind() == protoreflect.BytesKind:
			e.Detail += " " + name + "=" + region.Escape(string(value.Bytes()[:min(len(value.Bytes()), maxTextBytes)]))
		case field.Enum() != nil && field.Enum().Values().ByNumber(value.Enum()) != nil:
			e.Detail += " " + name + "=" + string(field.Enum().Values().ByNumber(value.Enum()).Name())
		default:
			e.Detail += " " + name + "=" + region.Escape(Clip(value.String()))
		}
	}
}

// Clip bounds the text of a field.
func Clip(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxTextBytes)], "") }
