package deploy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/integration/harness/fixture"
)

const shipped = "../../../deploy/"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func write(t *testing.T, path string, data []byte) string {
	t.Helper()
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

func run(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), fixture.Program(t, program), args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s%s", program, args, err, out, &stderr)
	}
	return out
}

func TestEachAlertFiresWhenItShouldAndNoOther(t *testing.T) {
	run(t, "promtool", "test", "rules", shipped+"alerts_test.yaml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllSubmatch(read(t, shipped+"alerts.yaml"), -1) {
		if !strings.Contains(string(read(t, shipped+"alerts_test.yaml")), string(alert[1])) {
			t.Errorf("no case makes %s fire", alert[1])
		}
	}
}

// The record is held against a running node's metrics.
func TestTheMetricsThatAreNamedExist(t *testing.T) {
	const manual = "../../../docs/monitoring.md"
	record, names := read(t, "../../contract/testdata/golden/http.txt"), regexp.MustCompile(`(rootmeta_\w+?)(_bucket)?\b`)
	for _, file := range []string{shipped + "alerts.yaml", shipped + "dashboard.json", manual} {
		for _, name := range names.FindAllSubmatch(read(t, file), -1) {
			if !bytes.Contains(record, fmt.Appendf(nil, "metric %s:", name[1])) && !bytes.HasPrefix(name[1], []byte("rootmeta_proxy_")) {
				t.Errorf("%s names %s, which no node has", file, name[1])
			}
		}
	}
	for _, name := range names.FindAll(record, -1) {
		if !bytes.Contains(read(t, manual), fmt.Appendf(nil, "| `%s` |", name)) {
			t.Errorf("the manual lacks %s", name)
		}
	}
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal(read(t, shipped+"dashboard.json"), &dashboard))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for _, panel := range dashboard.Panels {
		rules += "  - record: panel\n    expr: " + strings.ReplaceAll(panel.Targets[0].Expr, "$__rate_interval", "1m") + "\n"
	}
	run(t, "promtool", "check", "rules", "--lint=none", write(t, filepath.Join(t.TempDir(), "rules.yaml"), []byte(rules)))
}
