// Package web tries the status page in a real browser, and holds the HTTP API to its OpenAPI description. It is
// a module of its own, so that those who import rootmeta inherit neither the browser's driver nor the checker.
package web
