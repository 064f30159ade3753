// Package inprocess tests standalone clusters: real gRPC, Badger and files, in the test's own process.
package inprocess
