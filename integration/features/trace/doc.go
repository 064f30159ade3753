// Package trace tests the spans of a cluster, as an OTLP collector receives them.
package trace
