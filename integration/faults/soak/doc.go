// Package soak runs a seeded campaign of faults against real processes, on each store.
//
// Two masters, three region servers, two of objects and two programs on Join run on three
// ZooKeeper nodes. Clients read, write and watch, objects send messages, and
// operators split, merge, move, save, restore and migrate, while the faults of faults_linux_test.go strike,
// one or two at a time. A fault counts only if it is seen to bite. After each the cluster has to
// become whole by itself; after every few the clients pause, and all that they saw is checked.
//
// Without flags a short, fixed slice runs. A campaign is:
//
//	go test ./integration/faults/soak -v -timeout 0 -faults 1000 [-seed N] [-store directory|s3|postgres] [-disk DIR] [-logs DIR]
//
// The seed fixes the faults, their lengths and what the clients ask, but not how the processes are
// scheduled. A failure prints it, and keeps the logs and the store.
//
// It needs Linux. Cut links and full disks need namespaces, the syncs of a directory need seccomp, and
// clocks need amd64. The slice leaves out what the machine does not allow, and a campaign refuses to
// start. The machine's own network, mounts and clock are never changed. PostgreSQL runs only if it is
// named, and keeps its files in the machine's temporary directory.
package soak
