package rowstore

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestAReaderHoldsUpWritesForLittleOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const trial = 5 * time.Minute
		var cs cuts
		held := map[string]time.Duration{}
		for began, id := time.Now(), uint64(1); time.Since(began) < trial; id++ {
			_ = cs.step(&wire.CutRequest{Id: id, Reader: "eager", Tables: []string{"read"}}) // It never opens a gate.
			for _, table := range []string{"other", "read"} {
				asked := time.Now()
				cs.beforeWrite(region.Route{Region: region.Region{Table: table}}, func() *rows.View { return nil })
				held[table] += time.Since(asked)
			}
			time.Sleep(10 * time.Millisecond)
		}
		if held["other"] != 0 || held["read"] == 0 || held["read"] > trial/15 {
			t.Errorf("in %v, writes were held up for %v", trial, held)
		}
	})
}

func TestOneReadersCutsLeaveRoomForAnothers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cs cuts
		take := func(id uint64, reader string) error {
			return errors.Join(cs.step(&wire.CutRequest{Id: id, Reader: reader}),
				cs.step(&wire.CutRequest{Id: id, Reader: reader, Step: wire.CutRequest_STEP_OPEN}))
		}
		for id := range uint64(maxCuts + 1) {
			if err := take(id, "eager"); (err == nil) != (id < maxCuts) {
				t.Errorf("cut %d: %v", id, err)
			}
		}
		if err := errors.Join(take(100, "other"), take(101, "")); err != nil {
			t.Error(err)
		}
		if cs.step(&wire.CutRequest{Id: 101, Reader: "eager", Step: wire.CutRequest_STEP_END}) == nil {
			t.Error("a reader ended an admin's cut")
		}
	})
}
