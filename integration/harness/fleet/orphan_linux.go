package fleet

import "syscall"

// dieWithParent keeps a test that is itself killed from leaving servers behind.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
