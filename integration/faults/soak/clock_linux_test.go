package soak

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// A clock is the file from which testdata/skewed learns how wrong its wall clock is.
type clock struct {
	t    *testing.T
	file *os.File
}

func newClock(t *testing.T) clock {
	file, err := os.Create(filepath.Join(t.TempDir(), "clock"))
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	c := clock{t, file}
	c.set(0)
	return c
}

func (c clock) set(offset time.Duration) {
	_, err := c.file.WriteAt(binary.NativeEndian.AppendUint64(nil, uint64(offset/time.Second)), 0)
	must(c.t, err)
}

// verifyAuditTime demands that, with every clock right again, a change is entered with the time at which it was made.
func (w *workload) verifyAuditTime() error {
	const absent = "absent" // A change that is refused is entered too.
	for deadline := time.Now().Add(harness.Patience); time.Now().Before(deadline); time.Sleep(pollEvery) {
		began := time.Now().UnixMilli()
		if err := w.drop(absent); err != nil {
			return err
		}
		page, err := session.CallMaster(w.ctx, w.client.Session(), "read the audit trail", wire.AdminClient.Audit, &wire.AuditRequest{Since: began})
		if err != nil || slices.ContainsFunc(page.GetEvents(), func(e *wire.AuditEvent) bool {
			return e.GetSubject() == absent && e.GetTime() <= time.Now().UnixMilli()
		}) {
			return err
		}
	}
	return violated("the audit trail does not have a change at the time when it was made")
}
