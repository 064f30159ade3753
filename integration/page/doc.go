// Package page tries the status page in a real browser.
package page
