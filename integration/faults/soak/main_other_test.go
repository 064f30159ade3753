//go:build !linux

package soak

import "testing"

func TestSoak(t *testing.T) { t.Skip("every fault is left out: the soak needs Linux") }
