// Package simulation runs whole clusters (the real master, region servers, shards and clients)
// over an in-memory store, network and clock, and injects faults at those seams.
//
// A seed fixes the faults and what each link does to its nth message. Go's scheduler still picks
// among goroutines that wake at the same instant, so replay a seed a few times:
//
//	go test ./integration/simulation -run Seeds -seed 1234 -count 20
package simulation
