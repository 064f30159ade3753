package suspects

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/store"
)

func TestAResumeEndsAParkingOnEveryServerAndForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, store.NewMemory(), 1, "build")
		p.begin("bad", true)
		p = p.die("build")
		p.begin("other", true)
		p = p.die("build")
		bystander := start(t, p.files, 100, "build")
		bystander.expectParked("bad", true)

		p.cutOff.Store(true)
		if p.Resume(t.Context(), "t", "bad") == nil || len(p.Parkings("t", "bad")) != 1 {
			t.Fatal("a resume has taken effect that the store knows nothing of")
		}
		p.cutOff.Store(false)
		storetest.Must(t, p.Resume(t.Context(), "t", "bad"))
		time.Sleep(reviewParkedEvery + time.Second)
		for _, server := range []*process{p, bystander, start(t, p.files, 200, "build")} {
			if parked := server.Parked(); len(parked) != 1 || parked[0].Key != "other" {
				t.Errorf("server %d has parked %v", server.startCode, parked)
			}
		}

		p.begin("bad", false) // It is on trial, so one more death is enough.
		p.die("build").expectParked("bad", true)
	})
}
