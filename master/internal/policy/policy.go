// Package policy says where a table may be cut, and where a new one is. It has no I/O and no clock.
package policy
