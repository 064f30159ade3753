// Command rootmeta runs rootmeta's servers, and talks to them. Run "rootmeta help" for the commands.
package main

import (
	"github.com/rootmeta/rootmeta/server"
)

func main() { server.Main() }
