//go:build !linux

package proxy

import (
	"errors"
	"net"
	"syscall"
)

// Other systems are not asked what was acknowledged, so whatever was written may have been read.

func isReset(err error) bool { return errors.Is(err, syscall.ECONNRESET) }

func peek(net.Conn) error { return nil }

func unacknowledged(net.Conn) int64 { return 0 }
