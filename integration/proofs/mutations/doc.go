// Package mutations shows that the tests can fail. It takes each safeguard out of the code, one at a
// time and through go test's -overlay, and demands that a named test then turns red:
//
//	go test ./integration/proofs/mutations -mutate -v -timeout 30m
//
// Without -mutate it only checks that each safeguard and each test is still where the list says.
package mutations
