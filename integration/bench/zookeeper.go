package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"
)

// zooKeeper starts one node and returns its address. ROOTMETA_ZOOKEEPER_JAR names the class path,
// if it is not Debian's.
func (t *trial) zooKeeper(ctx context.Context) (string, error) {
	jar := cmp.Or(os.Getenv("ROOTMETA_ZOOKEEPER_JAR"), "/usr/share/java/zookeeper.jar")
	if _, err := os.Stat(jar); err != nil && !strings.ContainsAny(jar, ":*") {
		return "", fmt.Errorf("this needs ZooKeeper, which `scripts/fetch zookeeper` installs: %w", err)
	}
	free, err := freeAddresses(ctx, 1)
	if err != nil {
		return "", err
	}
	host, port, _ := strings.Cut(free[0], ":")
	config := t.newPath("zoo.cfg")
	lines := []string{
		"dataDir=" + t.newPath("zookeeper"), "clientPortAddress=" + host, "clientPort=" + port,
		"tickTime=2000", "admin.enableServer=false", "preAllocSize=1024",
	}
	if err := os.WriteFile(config, []byte(strings.Join(lines, "\n")), 0o600); err != nil {
		return "", err
	}
	p, err := t.start("zookeeper", exec.Command("java", "-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-cp", jar, "org.apache.zookeeper.server.quorum.QuorumPeerMain", config))
	if err != nil {
		return "", err
	}
	if err := p.listening(ctx, free[0]); err != nil {
		return "", err
	}
	return free[0], await(ctx, "ZooKeeper to serve", 20*time.Millisecond, func() (bool, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", free[0])
		if err != nil {
			return false, err
		}
		defer conn.Close()
		if err := conn.SetDeadline(time.Now().Add(time.Second)); err != nil {
			return false, err
		}
		fmt.Fprint(conn, "srvr")
		reply, _ := io.ReadAll(conn) // It may reset the connection after its reply.
		return bytes.Contains(reply, []byte("Mode:")), nil
	})
}
