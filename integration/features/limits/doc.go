// Package limits takes the real program past the limits of docs/limits.md, with its memory capped by
// the kernel, and a whole cluster past what it can serve. The few limits that take seconds to reach
// need -slow.
package limits
