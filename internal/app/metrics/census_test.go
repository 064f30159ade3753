package metrics_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/catalog/audit"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestOnlyASavepointOfEveryTableResetsTheAge(t *testing.T) {
	ctx, began := t.Context(), time.Now()
	n, err := node.StartStandalone(ctx, node.Config{Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", Data: t.TempDir(), Servers: 1})
	must(t, err)
	defer n.Crash()
	// expectSince waits for the age to count from between two times.
	expectSince := func(what string, from, to time.Time) {
		t.Helper()
		harness.Eventually(t, "an age that counts from "+what, func() bool {
			asked := time.Now()
			reply, err := http.Get("http://" + n.HTTPAddress() + "/metrics")
			must(t, err)
			defer reply.Body.Close()
			body, err := io.ReadAll(reply.Body)
			must(t, err)
			_, line, _ := strings.Cut(string(body), "\nrootmeta_last_savepoint_age_seconds ")
			var age float64
			_, err = fmt.Sscan(line, &age)
			return err == nil && age >= asked.Sub(to).Seconds() && age <= time.Since(from.Add(-time.Millisecond)).Seconds()
		})
	}
	note := func(detail string) {
		event := &wire.AuditEvent{Action: audit.Savepoint, Outcome: audit.Outcome(nil), Detail: detail}
		_, err := session.CallMaster(ctx, n.Client().Session(), "note", wire.AdminClient.Note, event)
		must(t, err)
	}
	must(t, n.Client().Admin().CreateTable(ctx, "t", client.TableSpec{}))
	made := time.Now()
	expectSince("the cluster's making", began, made)
	note("")
	expectSince("the cluster's making still", began, made)
	if _, err := n.Client().Table(region.CatalogTable).Get(ctx, catalog.SavepointKey); !errors.Is(err, region.ErrNoRow) {
		t.Errorf("a savepoint of some tables was taken for a backup: %v", err)
	}
	saved := time.Now()
	note(audit.EveryTable)
	expectSince("the savepoint", saved, time.Now())
}
