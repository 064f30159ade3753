// Package processes tests clusters of separate processes on a real ZooKeeper, with a directory or
// MinIO as the store.
package processes
