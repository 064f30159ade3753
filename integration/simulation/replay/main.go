// Command replay runs the simulation on a Go runtime that leaves nothing to chance, so that a seed takes
// the same course every time, alone or among others. Its arguments are those of go test:
//
//	go run ./integration/simulation/replay -seed 1234 -log
//	go run ./integration/simulation/replay -seed 1000 -seeds 5000
//
// The first run compiles everything again, which takes some minutes.
package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
)

func main() {
	if err := simulate(context.Background(), func(cmd *exec.Cmd) error {
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		return cmd.Run()
	}, os.Args[1:]...); err != nil {
		fmt.Fprintln(os.Stderr, "replay:", err)
		os.Exit(1)
	}
}

// simulate gives run the command that tests the seeds.
func simulate(ctx context.Context, run func(*exec.Cmd) error, args ...string) error {
	dir, err := os.MkdirTemp("", "rootmeta-replay-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // It holds only copies.
	overlay, err := writeOverlay(ctx, dir)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "go", append([]string{"test", "-overlay", overlay, "-vet=off", "-timeout", "0", "-cpu", "1", "-run", "Seeds"}, args...)...)
	if cmd.Dir, err = dirOf(ctx, simulation); err != nil {
		return err
	}
	return run(cmd)
}
