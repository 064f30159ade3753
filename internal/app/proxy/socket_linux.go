package proxy

import (
	"errors"
	"io"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// isReset takes in every way for a connection to break, but for the answer to a write after an orderly close.
func isReset(err error) bool {
	number, ok := errors.AsType[syscall.Errno](err)
	return ok && number != unix.EPIPE && number != unix.EAGAIN
}

// peek returns the error that a read would, without waiting.
func peek(conn net.Conn) (err error) {
	control(conn, func(socket int) {
		var n int
		if n, _, err = unix.Recvfrom(socket, make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT); err == nil && n == 0 {
			err = io.EOF
		}
	})
	return err
}

// unacknowledged returns how many of the last bytes written are known not to have been acknowledged.
func unacknowledged(conn net.Conn) (bytes int64) {
	control(conn, func(socket int) {
		if n, err := unix.IoctlGetInt(socket, unix.SIOCOUTQ); err == nil {
			bytes = int64(n)
		}
	})
	return bytes
}

func control(conn net.Conn, f func(socket int)) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			_ = raw.Control(func(socket uintptr) { f(int(socket)) }) // Nothing is learnt of a closed socket.
		}
	}
}
