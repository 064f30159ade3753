// Queue keeps queues of jobs. A job that is not finished in time is given out again, a few times.
//
//	go run . standalone
//	rootmeta call queue mail add '"welcome ann"'
//	rootmeta call queue mail take '{"timeout_ms": 30000}'
//	rootmeta call queue mail finish '"RECEIPT"'
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/server"
)

const (
	maxTries       = 3
	longestTimeout = 24 * time.Hour
	// maxAtOnce keeps a call well within its limits.
	maxAtOnce = 100
	maxWork   = 4 << 10
)

// A Job is work to do. Its receipt is for one try.
type Job struct {
	ID      uint64    `json:"id"`
	Work    string    `json:"work"`
	Tries   int       `json:"tries"`
	Due     time.Time `json:"due,omitzero"`
	Receipt string    `json:"receipt,omitempty"`
}

// Terms say how long a worker has.
type Terms struct {
	TimeoutMillis int64 `json:"timeout_ms"`
}

var (
	Add    = object.NewMethod[string, uint64]("queue", "add")
	Take   = object.NewMethod[Terms, Job]("queue", "take")
	Finish = object.NewMethod[string, struct{}]("queue", "finish")
	Failed = object.NewQuery[struct{}, []Job]("queue", "failed")

	ErrEmpty   = &object.Error{Code: "empty", Message: "no job is waiting", Kind: region.ErrNoRow}
	ErrTooLate = &object.Error{Code: "too_late", Message: "that try has timed out, or is finished", Kind: region.ErrConflict}
	ErrTimeout = &object.Error{Code: "bad_timeout", Message: "timeout_ms must be above zero, and at most a day"}
	ErrTooLong = &object.Error{Code: "too_long", Message: "a job's work is at most 4 KiB"}
)

// Entries sort as text, so numbers in their keys are padded. Running jobs are kept by receipt, which begins with when they are due.
func waiting(o *object.Object) object.Entries[Job] { return object.Map[Job](o, "waiting/") }
func running(o *object.Object) object.Entries[Job] { return object.Map[Job](o, "running/") }
func failed(o *object.Object) object.Entries[Job]  { return object.Map[Job](o, "failed/") }

func (j Job) key() string { return fmt.Sprintf("%020d", j.ID) }

func add(_ context.Context, o *object.Object, work string) (uint64, error) {
	if len(work) > maxWork {
		return 0, ErrTooLong
	}
	last := object.Value[uint64](o, "last")
	job := Job{ID: last.Get() + 1, Work: work}
	last.Set(job.ID)
	waiting(o).At(job.key()).Set(job)
	return job.ID, nil
}

func take(_ context.Context, o *object.Object, terms Terms) (Job, error) {
	if terms.TimeoutMillis <= 0 || terms.TimeoutMillis > longestTimeout.Milliseconds() {
		return Job{}, ErrTimeout
	}
	for key, job := range waiting(o).Ascend(region.Range{}) {
		job.Tries++
		job.Due = o.Now().Add(time.Duration(terms.TimeoutMillis) * time.Millisecond)
		job.Receipt = fmt.Sprintf("%020d-%d", job.Due.UnixNano(), job.ID)
		waiting(o).At(key).Delete()
		running(o).At(job.Receipt).Set(job)
		if at, set := o.Alarm(); !set || job.Due.Before(at) {
			o.SetAlarm(job.Due)
		}
		return job, nil
	}
	return Job{}, ErrEmpty
}

func finish(_ context.Context, o *object.Object, receipt string) (struct{}, error) {
	if _, found := running(o).At(receipt).Lookup(); !found {
		return struct{}{}, ErrTooLate
	}
	running(o).At(receipt).Delete()
	return struct{}{}, nil
}

func timeOut(_ context.Context, o *object.Object) error {
	n := 0
	for receipt, job := range running(o).Ascend(region.Range{}) {
		if n++; n > maxAtOnce || job.Due.After(o.Now()) {
			o.SetAlarm(job.Due)
			break
		}
		running(o).At(receipt).Delete()
		if job.Due, job.Receipt = (time.Time{}), ""; job.Tries < maxTries {
			waiting(o).At(job.key()).Set(job)
		} else {
			failed(o).At(job.key()).Set(job)
		}
	}
	return nil
}

func lastFailed(_ context.Context, o *object.Object, _ struct{}) (jobs []Job, _ error) {
	for _, job := range failed(o).Descend(region.Range{}) {
		if jobs = append(jobs, job); len(jobs) == maxAtOnce/4 {
			break
		}
	}
	return jobs, nil
}

var handlers = []object.Handler{Add.Handle(add), Take.Handle(take), Finish.Handle(finish), Failed.Handle(lastFailed), object.OnAlarm("queue", timeOut)}

func main() { server.Main(handlers...) }
