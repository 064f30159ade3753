// Package harness gives the tests their one kind of cluster, however its nodes run: standalone in the test's
// process, as roles with no ports, or as the processes of package fleet. The packages below it bring outside
// programs, networks that can be cut, and workloads that check what they see.
package harness

import (
	"testing"
	"time"
)

// Patience bounds every wait. It is far more than anything should take on a busy machine.
const Patience = 2 * time.Minute

// Must ends the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	ticker := time.NewTicker(20 * time.Millisecond)
	defer ticker.Stop()
	for deadline := time.Now().Add(Patience); !holds(); <-ticker.C {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for this: %s", Patience, what)
		}
	}
}
