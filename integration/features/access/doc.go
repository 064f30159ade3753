// Package access tests a cluster that has TLS and a secret, as its operators and its users meet it.
package access
