// Package bridge gives each process of a test a network namespace of its own, and cuts the links
// between them. It needs Linux, and never changes the machine's own network.
package bridge
