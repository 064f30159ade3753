// Package simulation runs whole clusters (the real master, region servers, shards and clients)
// over an in-memory store, network and clock, and injects faults at those seams.
//
// Under go test, a seed fixes the dice but not Go's scheduler. The command replay fixes both:
//
//	go run ./integration/simulation/replay -seed 1234
package simulation
