// Package syscalls watches the directory store's system calls with strace. No other test can see a
// missing fsync: a killed process loses nothing that it wrote, and the in-memory store only models a disk.
package syscalls
