// Command skewed is rootmeta with a wall clock that a test can set. $ROOTMETA_TEST_CLOCK names a
// file that holds the seconds to add, as an int64. With $ROOTMETA_TEST_OBJECTS it serves objects. The
// command "own" is a user's own server.
package main

import (
	"os"

	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/server"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "own" {
		serveOwn()
		return
	}
	if os.Getenv("ROOTMETA_TEST_OBJECTS") != "" {
		server.Main(append(storm.Handlers(), storm.BankHandlers()...)...)
	}
	server.Main()
}
