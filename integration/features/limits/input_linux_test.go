package limits

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// documented returns the first cells of the tables under a heading of docs/limits.md.
func documented(t *testing.T, heading string) (limits []string) {
	page, err := os.ReadFile("../../../docs/limits.md")
	must(t, err)
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for line := range strings.Lines(section) {
		if cells := strings.Split(line, "| "); cells[0] == "" && cells[1] != "what " {
			limits = append(limits, strings.TrimSpace(cells[1]))
		}
	}
	slices.Sort(limits)
	return limits
}

func TestInputPastEachLimitIsRefusedByNameInBoundedMemory(t *testing.T) {
	s := startServer(t, memoryCap(serverMiB))
	tried := map[string]bool{}
	for _, command := range badCommands() {
		tried[command.limit] = true
		t.Run(command.limit, func(t *testing.T) { command.check(t, s) })
	}
	for _, request := range badRequests {
		tried[request.limit] = true
		t.Run(request.limit, func(t *testing.T) {
			if err := request.send(newCaller(t, s)); err == nil || !strings.Contains(err.Error(), request.want) {
				t.Errorf("got %.600v, want %q", err, request.want)
			}
		})
	}
	s.put(t, "after it all")
	if diff := cmp.Diff(documented(t, "Input"), slices.Sorted(maps.Keys(tried))); diff != "" {
		t.Errorf("limits (-documented +tried):\n%s", diff)
	}
}
