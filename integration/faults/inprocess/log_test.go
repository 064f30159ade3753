package inprocess

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/node"
)

func TestANewClusterResumesNothingAndARestartShowsItsProgress(t *testing.T) {
	data := t.TempDir()
	logOfStart := func() string {
		log, err := os.Create(filepath.Join(t.TempDir(), "log"))
		if err != nil {
			t.Fatal(err)
		}
		defer log.Close()
		defer harness.Standalone(t, node.Config{Data: data, Servers: 1, Logger: slog.New(slog.NewTextHandler(log, nil))}).Crash()
		text, err := os.ReadFile(log.Name())
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	if first := logOfStart(); strings.Contains(first, "resuming") {
		t.Errorf("a new cluster logged:\n%s", first)
	}
	if second := logOfStart(); !strings.Contains(second, "kind=failover table=.META.") {
		t.Errorf("before it was ready, a restart logged only:\n%s", second)
	}
}
