// Command rootmeta runs rootmeta's servers, and talks to them. Run "rootmeta help" for the commands.
package main

import (
	"os"

	"github.com/rootmeta/rootmeta/internal/app/cli"
)

func main() { os.Exit(cli.Main()) }
