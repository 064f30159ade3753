// Package contract tests the two promises of docs/compatibility.md: that what a program may rely on does not
// change unnoticed, and that the stores and savepoints of every release still open whole. It also holds the layers.
package contract
