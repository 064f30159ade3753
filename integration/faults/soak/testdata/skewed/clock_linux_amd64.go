package main

import (
	"os"
	"syscall"
	"unsafe"
)

// Go reads every clock by calling the kernel's clock_gettime through one pointer. This points that
// at a wrapper, which spares the compiling of everything that an edit of package time would cost.
var (
	kernelClock   uintptr
	offsetSeconds unsafe.Pointer
)

func wrapClock()

func skewedClock()

func init() {
	fd, err := syscall.Open(os.Getenv("ROOTMETA_TEST_CLOCK"), syscall.O_RDONLY, 0)
	if err != nil {
		panic(err)
	}
	defer syscall.Close(fd)
	shared, err := syscall.Mmap(fd, 0, 8, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		panic(err)
	}
	offsetSeconds = unsafe.Pointer(&shared[0])
	wrapClock()
}
