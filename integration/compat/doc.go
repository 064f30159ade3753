// Package compat tests the two promises of docs/compatibility.md: that nothing a program may rely
// on is removed or changed, and that the stores and savepoints of every release still open whole.
package compat
