package partition

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// maxSurveys allows for /proc/net/tcp leaving out a line when it changes while being read.
const maxSurveys = 3

// callers tells, from /proc, which party made a connection on loopback. A survey is slow, so one
// serves for all the connections that were open when it began.
type callers struct {
	mu       sync.Mutex
	parties  map[int]party // by process id
	owners   map[ports]party
	surveyed time.Time
}

// ports are a socket's own port and its peer's, as /proc writes them.
type ports struct{ local, remote string }

func (c *callers) add(pid int, name party) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.parties[pid] = name
}

// of returns the party that holds the other end of a connection, or "" if none does.
func (c *callers) of(conn net.Conn, accepted time.Time) party {
	port := func(address net.Addr) string { return fmt.Sprintf("%04X", address.(*net.TCPAddr).Port) }
	far, after := ports{port(conn.RemoteAddr()), port(conn.LocalAddr())}, accepted
	for range maxSurveys {
		c.mu.Lock()
		if !c.surveyed.After(after) {
			c.survey()
		}
		name := c.owners[far]
		after = c.surveyed
		c.mu.Unlock()
		if name != "" {
			return name
		}
	}
	return ""
}

func (c *callers) survey() {
	c.surveyed, c.owners = time.Now(), map[ports]party{}
	holders := map[string]party{}
	for pid, name := range c.parties {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, file := range files {
			if target, err := os.Readlink(file); err == nil {
				holders[target] = name
			}
		}
	}
	const local, remote, inode = 1, 2, 9 // columns
	port := func(address string) string { return address[strings.LastIndex(address, ":")+1:] }
	table, _ := os.ReadFile("/proc/net/tcp")
	for line := range strings.Lines(string(table)) {
		if f := strings.Fields(line); len(f) > inode {
			if name, ok := holders["socket:["+f[inode]+"]"]; ok {
				c.owners[ports{port(f[local]), port(f[remote])}] = name
			}
		}
	}
}
