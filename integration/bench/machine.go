package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
)

func describeMachine(dir string) string {
	return fmt.Sprintf("%s, %s, %.0f GiB, %s; %s %s/%s",
		procField("/proc/cpuinfo", "model name"), counted(runtime.GOMAXPROCS(0), "core"), procBytes("/proc/meminfo", "MemTotal")/(1<<30),
		fileSystem(dir), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// procField reads the first "name: value" line of a file.
func procField(path, name string) string {
	text, _ := os.ReadFile(path) // No file has no such line.
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return "unknown " + name
}

// procBytes returns 0 for a field that is not there.
func procBytes(path, name string) float64 {
	kib, _ := strconv.ParseFloat(strings.TrimSuffix(procField(path, name), " kB"), 64)
	return kib * 1024
}

// fileSystem matters because a sync costs nothing on some.
func fileSystem(dir string) string {
	mounts, _ := os.ReadFile("/proc/self/mounts")
	kind, longest := "unknown file system", 0
	for line := range strings.Lines(string(mounts)) {
		f := strings.Fields(line)
		if len(f) > 2 && len(f[1]) >= longest && strings.HasPrefix(dir, strings.TrimSuffix(f[1], "/")+"/") {
			kind, longest = f[2], len(f[1])
		}
	}
	return kind
}

// liveHeap returns the bytes that this process cannot free.
func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // A sync.Pool lets go at the second.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
