// Package manual keeps the README and docs/ true: it runs the commands and the Go that they show,
// and follows their links.
package manual
