//go:build !linux

package store

import "errors"

// ShowPresence does nothing: only Linux has locks that belong to an open file and can be tested.
func ShowPresence(Store, uint64) (withdraw func()) { return func() {} }

// Present always fails.
func Present(Store, uint64) (bool, error) { return false, errors.ErrUnsupported }
