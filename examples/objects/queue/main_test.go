package main

import (
	"errors"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/object/objecttest"
)

func TestAJobIsGivenOutAgainUntilItIsFinishedOrHasFailed(t *testing.T) {
	fake := objecttest.New(t, handlers...)
	ctx, c, minute := t.Context(), fake.Client(), Terms{TimeoutMillis: 60_000}
	const jobs = 2*maxAtOnce + 1
	for range jobs {
		if _, err := Add.Call(ctx, c, "q", "work"); err != nil {
			t.Fatal(err)
		}
	}
	var late Job
	for try := 1; try <= maxTries; try++ {
		for id := try; id <= jobs; id++ {
			job, err := Take.Call(ctx, c, "q", minute)
			if err != nil || job.ID != uint64(id) || job.Tries != try {
				t.Fatalf("try %d at job %d: %+v, %v", try, id, job, err)
			}
			if late = job; id == try {
				if _, err := Finish.Call(ctx, c, "q", job.Receipt); err != nil {
					t.Fatal(err)
				}
			}
		}
		fake.Advance(59 * time.Second)
		if _, err := Take.Call(ctx, c, "q", minute); !errors.Is(err, ErrEmpty) {
			t.Fatalf("before the timeout: %v", err)
		}
		fake.Advance(time.Second)
		if _, err := Finish.Call(ctx, c, "q", late.Receipt); !errors.Is(err, ErrTooLate) {
			t.Fatalf("after the timeout: %v", err)
		}
	}
	if _, err := Take.Call(ctx, c, "q", minute); !errors.Is(err, ErrEmpty) {
		t.Errorf("after the last try: %v", err)
	}
	if got, err := Failed.Call(ctx, c, "q", struct{}{}); err != nil || len(got) == 0 || got[0].ID != jobs {
		t.Errorf("failed: %v, %v", got, err)
	}
}
