// Command skewed is rootmeta with a wall clock that a test can set. $ROOTMETA_TEST_CLOCK names a
// file that holds the seconds to add, as an int64.
package main

import (
	"os"

	"github.com/rootmeta/rootmeta/internal/app/cli"
)

func main() { os.Exit(cli.Main()) }
