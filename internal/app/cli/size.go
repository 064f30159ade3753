package cli

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// A byteSize is a flag, or a cell, such as 64MiB.
type byteSize uint64

var binaryUnits = []string{"B", "KiB", "MiB", "GiB", "TiB"}

func (s byteSize) String() string {
	value, unit := float64(s), 0
	for ; value >= 1024 && unit < len(binaryUnits)-1; unit++ {
		value /= 1024
	}
	return strconv.FormatFloat(math.Round(value*10)/10, 'f', -1, 64) + binaryUnits[unit]
}

// Set reads a number of bytes. KiB and K are 1024 of them, KB is 1000, and so on up to TiB.
func (s *byteSize) Set(text string) error {
	digits := strings.TrimRight(strings.ToLower(text), "kmgtib")
	scale := map[string]float64{
		"": 1, "b": 1,
		"k": 1 << 10, "kib": 1 << 10, "kb": 1e3,
		"m": 1 << 20, "mib": 1 << 20, "mb": 1e6,
		"g": 1 << 30, "gib": 1 << 30, "gb": 1e9,
		"t": 1 << 40, "tib": 1 << 40, "tb": 1e12,
	}[strings.ToLower(text)[len(digits):]]
	value, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if bytes := value * scale; err == nil && bytes >= 1 && bytes < 1<<53 {
		*s = byteSize(bytes)
		return nil
	}
	return errors.New("give a size above zero, such as 64MiB")
}

// Type names the flag's value in the help.
func (*byteSize) Type() string { return "size" }
