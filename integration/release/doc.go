// Package release builds the released commit from the repository's history, and runs its servers, its
// command and its example against today's code, through a rolling upgrade under writers.
package release
