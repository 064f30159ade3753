// Package partition cuts each link of a cluster in turn, and heals it, under a storm.
//
// Two masters and three region servers run as processes, on three ZooKeeper nodes and MinIO. Each
// process has a network namespace of its own, and a cut drops its packets without a word. Where
// namespaces are not to be had, proxies on loopback stall its connections instead. Both ways need
// Linux, and neither changes the machine's own network.
package partition
