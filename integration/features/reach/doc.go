// Package reach tests the ways to a key that need no client library, and the kit for gRPC.
package reach
